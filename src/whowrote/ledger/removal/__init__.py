"""What erasing and pruning need from the tables, and the tombstones that they leave."""
