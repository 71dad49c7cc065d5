"""Says how large a trace this process can hold in memory. A larger one is read as an outline."""

import math
import os
import resource
from contextlib import suppress
from functools import cache
from pathlib import Path

#: An agent judges only small traces in its own process, and leaves the rest to the next query.
IN_AN_AGENT = 2 << 20
#: Judging takes several times the size of a trace's evidence, and the process needs room besides.
HEADROOM = 16
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def mebibytes_for(size: int) -> int:
    """Return how much memory a process needs to hold a trace of `size` bytes."""
    return math.ceil(size * HEADROOM / (1 << 20))


@cache
def capacity() -> int:
    """Return the most bytes of unpacked evidence that a trace may have."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # it is absent, or says "max"
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0) // HEADROOM
