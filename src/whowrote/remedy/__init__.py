"""The commands that change stores or the ledger: undo, erase, adopt, prune and their checks."""
