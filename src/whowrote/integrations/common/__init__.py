"""What the adapters have in common. Nothing here imports a framework."""
