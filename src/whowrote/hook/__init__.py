"""Makes evidence of what `whowrote hook` has noted. The noting itself is in `whowrote_hook`."""
