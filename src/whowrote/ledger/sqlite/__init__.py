"""The default engine: one file, with its spool and its own text index."""
