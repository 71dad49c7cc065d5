"""Opens, reads and changes the live stores, for every remedy."""
