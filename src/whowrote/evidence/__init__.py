"""Evidence: the immutable events, their ids, digests and encodings."""
