"""The clock that stamps events. It never runs backwards, in any process that shares the home.

The ledger orders one host's operations by their times, so a system clock that is stepped back
would put a later write before an earlier one. This clock follows the system's, but never falls
below a floor that rises with the kernel's monotonic clock. After a step back it therefore runs
slowly, in every process alike, until the system's clock has caught up.
"""

import mmap
import os
from contextlib import suppress
from io import FileIO
from pathlib import Path
from time import monotonic_ns, time_ns

from whowrote.evidence.ids import derive
from whowrote.sdk.journal_files import boot_id
from whowrote.sdk.sink import log
from whowrote.settings import private

#: The floor rises at a quarter of the real rate, so a step of 30 seconds is over in 40.
_SLOWDOWN = 4
_WARNING_NS = 10**9
_BYTES = 8


def host_id() -> str:
    """Name this machine's clocks. Processes with one id read the same monotonic clock."""
    try:
        offsets = Path("/proc/self/timens_offsets").read_text()
    except OSError:
        offsets = ""
    is_shifted = any(digit in offsets for digit in "123456789")  # by a container's time namespace
    return derive((boot_id() or os.uname().nodename) + (offsets if is_shifted else ""))[:12]


class HostClock:
    """The clock. Its floor is `base + monotonic / 4`, and processes share `base` in a mapped file.

    No lock is needed: while the system's clock is behind, nobody changes `base`.
    """

    def __init__(self, home: str, host: str) -> None:
        self._path = Path(home, f"clock-{host}")
        self._base = memoryview(bytearray(_BYTES)).cast("q")
        self._has_warned = False

    def share(self) -> None:
        """Share the floor with the home's other processes, unless the home is unwritable."""
        # The built-in `open` is gone by the time that finalisers run at exit.
        with suppress(OSError, ValueError), FileIO(self._path, "a+b", opener=private) as file:
            if file.tell() < _BYTES:
                file.write(bytes(_BYTES))
                for older in set(self._path.parent.glob("clock-*")) - {self._path}:
                    older.unlink(missing_ok=True)  # it is from before the machine restarted
            shared = memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("q")
            if self._base[0] > shared[0]:
                shared[0] = self._base[0]
            self._base = shared

    def now(self) -> int:
        base = self._base[0]  # first, so that it is never newer than the two readings
        rise, now = monotonic_ns() // _SLOWDOWN, time_ns()
        if now - rise >= base:
            self._base[0] = now - rise
            return now
        if base + rise - now > _WARNING_NS and not self._has_warned:
            self._has_warned = True
            log.warning(
                "The system's clock was set back. To keep their order, events are stamped %.0f "
                "seconds ahead of it, and the difference will shrink to nothing. To drop it at "
                "once, at the cost of that order, stop the agents and delete %s.",
                (base + rise - now) / 1e9,
                self._path,
            )
        return base + rise
