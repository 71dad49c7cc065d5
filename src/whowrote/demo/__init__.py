"""The demo's agent, worker and store. It needs no key, network or extra."""
