"""The append-only log that holds the evidence, and what proves that it has not been changed."""
