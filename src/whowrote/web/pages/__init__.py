"""One function for each page. It asks the queries, and names a template."""
