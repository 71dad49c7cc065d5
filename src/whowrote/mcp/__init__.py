"""`whowrote mcp`: the queries as read-only tools for a model, over standard input and output."""
