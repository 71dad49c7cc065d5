"""Puts things right: undo, erase, prune, and the doctor's checks."""
