"""Finds the line of the application's code that a write came from."""

import sys
from types import FrameType


def call_site() -> str | None:
    """Return the nearest line outside installed packages, or else the nearest in one of them."""
    in_package = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        site = f"{code.co_filename}:{frame.f_lineno} in {code.co_name}"
        if package != "whowrote" and package not in sys.stdlib_module_names:
            if "-packages/" not in code.co_filename:
                return site
            if in_package is None:
                in_package = site
        frame = frame.f_back
    return in_package
