"""The tables that follow from the log, each with the typed functions that read it."""
