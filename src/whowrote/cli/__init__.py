"""The `whowrote` command."""

import io
import os
import sys

from whowrote.errors import NotFoundError, WhowroteError


def main() -> None:
    """Exit with 0 if all is fine, 1 for findings or no match, and 2 for bad usage or input."""
    from whowrote.cli.app import app
    from whowrote.cli.terminal import complain

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a memory may be in any script
    try:
        app(prog_name="whowrote")
    except WhowroteError as error:
        complain(str(error))
        sys.exit(1 if isinstance(error, NotFoundError) else 2)
    except BrokenPipeError:  # as in `whowrote export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(f"{error.filename or 'A file'} cannot be used: {error.strerror}.")
        sys.exit(2)
