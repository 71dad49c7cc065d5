"""How results are put to people, by every front end alike."""
