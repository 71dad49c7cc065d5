"""Follows revisions through the ledger: `blame` walks backwards, and `impact` forwards.

The poison is the set of statements that the walk's starting revisions (its roots) introduced. A
turn has a value in view once the value has been read by that turn, by one nested with it, or
earlier in its session.
"""
