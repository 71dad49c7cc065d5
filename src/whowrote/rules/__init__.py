"""The rules: pure functions of the set of evidence and the settings. No I/O, and no clock."""
