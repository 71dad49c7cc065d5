"""The agent's side: turns, tickets, watched memory, the journal and its shipper."""
