"""What each record has held over time, and which of its values is current."""
