"""Takes batches from the inbox, adds them to the log, and brings the indexes up to date."""
