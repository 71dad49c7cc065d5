"""The cases in which a fact can get past whowrote. docs/guarantees.md states each of them.

The script marks a line with its limit as it writes the line, so the oracle never has to guess.
No limit excuses a live value that keeps the fact's number or its whole text.
"""

import enum


class Limit(enum.StrEnum):
    UNWATCHED = "reworded, after it passed through a variable or a write that nothing watched"
    FAINT = "no word of it is left, and it came by a way that counts only if the text matches"
    WOVEN = "no word of it is left, and it shares a sentence with the user's own words"
    LISTED = "no word of it is left, and it is a short message that the remedy only listed"
    LOST = "reworded, after evidence was lost and a person accepted that gap"
    BEHIND_A_SUSPECT = "no word of it is left, and it is a message made from a `possible` memory"
