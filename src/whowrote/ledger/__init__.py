"""The ledger: takes evidence in durably, and keeps its indexes and judgements fresh."""
