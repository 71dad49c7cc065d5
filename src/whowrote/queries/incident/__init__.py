"""One poison from its cause to its clean-up, for the incident's page and report."""
