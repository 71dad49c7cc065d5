"""Queries: typed results that the CLI, the pages and Python programs all share."""
