"""`adopt`: records what a live store already holds."""
