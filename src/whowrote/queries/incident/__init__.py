"""One poison from its cause to its cleaning up, for its page and its report."""
