"""`python -m whowrote_hook [SCREEN]`, the command that `whowrote hook install` sets up."""

import sys

from whowrote_hook import run_hook

run_hook(*sys.argv[1:2])
