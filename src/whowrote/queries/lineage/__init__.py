"""`blame` walks lineage backwards, and `impact` forwards."""
