"""The pages and the read API that `whowrote serve` adds to the collector."""
