"""Checks and mends the conversations that hold a poison, for `undo` and `erase`."""
