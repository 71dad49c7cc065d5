"""What a person can decide without touching a store: accepting, reviewing and suspending."""
