"""The contract suite is in `whowrote.testing.contract`."""

from whowrote.testing.contract import *  # noqa: F403
