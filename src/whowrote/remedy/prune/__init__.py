"""`prune`: removes old traces from the ledger."""
