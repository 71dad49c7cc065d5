"""Makes the text of evidence searchable, and finds the traces that hold or best fit a text."""
