"""Turns the notes of `whowrote hook` into evidence. The notes are made by `whowrote_hook`."""
