"""`doctor`: checks the set-up, and compares live stores with the ledger."""
