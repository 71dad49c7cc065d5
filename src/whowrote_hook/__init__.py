"""The part of whowrote that runs at each event of a coding agent.

It is a package of its own, because importing `whowrote` takes longer than a hook call may. It uses
only the standard library, and only notes what happened. `whowrote.hook` makes evidence of that.
"""
