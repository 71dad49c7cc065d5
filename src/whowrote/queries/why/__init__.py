"""From loosely worded text to the revisions that caused it."""
