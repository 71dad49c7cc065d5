"""OTLP: its wire formats and files, and what other pipelines' conventions mean as evidence."""
