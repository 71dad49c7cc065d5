"""Work on a whole ledger: copying, upgrading, reindexing and verifying."""
