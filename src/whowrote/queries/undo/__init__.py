"""Plans an undo from the ledger alone. `remedy` carries it out."""
