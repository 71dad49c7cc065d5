"""The collector: takes OTLP from the network or from files, and stores it in the ledger."""
