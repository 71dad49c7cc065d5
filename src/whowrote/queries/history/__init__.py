"""What records held over time, and what was verified against each value."""
