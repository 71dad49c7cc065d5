"""Makes a fork wait for work on a ledger, and closes every connection before it.

A child that inherits a connection can corrupt the ledger. A child that inherits an import which a
background thread had only begun can never use that module.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Connected(Protocol):
    def close(self) -> None: ...


class ForkGate:
    def __init__(self) -> None:
        self.databases: weakref.WeakSet[Connected] = weakref.WeakSet()
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._users: list[int] = []
        self._is_forking = False

    @contextmanager
    def entered(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            while self._is_forking and thread not in self._users:
                self._changed.wait()
            self._users.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._users.remove(thread)
                if self._is_forking:
                    self._changed.notify_all()

    def before(self) -> None:
        self._changed.acquire()
        self._is_forking = True
        self._changed.wait_for(lambda: set(self._users) <= {threading.get_ident()}, 30)
        for database in list(self.databases):
            database.close()

    def after(self) -> None:
        self._is_forking = False
        self._changed.notify_all()
        self._changed.release()


gate = ForkGate()
os.register_at_fork(before=gate.before, after_in_parent=gate.after, after_in_child=gate.reset)
