"""`python -m whowrote_hook [SCREEN]`, the command that `whowrote hook install` sets up."""

import sys

from whowrote_hook.noting import take_event

take_event(*sys.argv[1:2])
