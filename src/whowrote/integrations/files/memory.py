"""Records what happens to a folder's files. `watch(Path)` and the file adapters are built on it.

Anyone can change a file, so it is looked at before each read and each write. A value that was not
recorded then becomes a revision with no author, and the next writer is not blamed for its lines.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context
from typing import Any, Self, cast

from whowrote.errors import UsageError
from whowrote.evidence.events import OUTSIDE_TURN, Content, Identity, ReadEvent, Seen
from whowrote.integrations.common.attempts import together
from whowrote.integrations.common.folder_names import default_name
from whowrote.integrations.files.changes import FileChanges
from whowrote.integrations.files.folder import FileValue, Folder
from whowrote.integrations.files.register import FolderLock, FolderPlace, Register
from whowrote.integrations.files.renames import RenamedWithholding
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.process import process
from whowrote.sdk.reads import Reading
from whowrote.sdk.scopes import Scope
from whowrote.sdk.turns import Turn
from whowrote.sdk.withholding import Withholding
from whowrote.sdk.writes import WriteAttempt
from whowrote.settings import Settings, load_settings


def current_settings() -> Settings:
    """Return the settings without starting anything, as the program may yet call `init` or fork."""
    return process.started.settings if process.started else load_settings()


def _digest_of(value: object) -> str | None:
    return None if value is MISSING else process.producer().capture(value).digest


class _FileReading(Reading):
    def __init__(self, memory: "FileMemory") -> None:
        super().__init__(memory.name, memory.shared)
        self._memory = memory

    def _withholding(self) -> Withholding:
        return self._memory.with_renames(super()._withholding())


class FileMemory(Memory):
    """The `Memory` of a folder. Hold the folder's `lock` around each method except `write`."""

    def __init__(self, place: FolderPlace, *, shared: bool = False) -> None:
        self.place, self.folder = place, Folder(place.root, current_settings().home, place.parts)
        self._register: Register | None = None
        self._renamed: RenamedWithholding | None = None
        super().__init__(place.store, shared=shared, access=self.folder, strict=False)

    @classmethod
    def watching(cls, folder: str | os.PathLike[str], name: str | None, shared: bool) -> Self:
        root, settings = os.path.realpath(folder), current_settings()
        if os.path.exists(root) and not os.path.isdir(root):
            raise UsageError(
                f"{os.fspath(folder)} is a file. Watch the folder that holds it, as in "
                "whowrote.watch(Path('memory'))."
            )
        return cls(FolderPlace(name or default_name(settings, root), root), shared=shared)

    @property
    def register(self) -> Register:
        settings = process.producer().settings
        if self._register is None or self._register.settings is not settings:
            self._register = Register(settings, self.place)
        return self._register

    def lock(self) -> FolderLock:
        return self.register.lock()

    def read(self) -> Reading:
        return _FileReading(self)

    def with_renames(self, plain: Withholding) -> Withholding:
        """Return the suspensions, extended to the files that were renamed while suspended."""
        if not plain.hints or not (former := self.register.former_keys()):
            return plain
        known = self._renamed
        if known is None or known.plain is not plain or known.former != former:
            known = self._renamed = RenamedWithholding(plain, self.name, former)
        return known

    def _note_rename(self, old: str, new: str) -> None:
        if old != new and self.read().may_withhold("", old):
            former = self.register.former_keys()
            self.register.note_former_keys(former | {new: sorted({old, *former.get(old, ())})})

    def look(self, key: str) -> FileValue:
        """Return what a file holds.

        If it differs from what was last recorded, record that first.
        """
        value, register = self.folder.value(key), self.register
        known, digest = register.digest(key), _digest_of(value)
        if digest == known:
            return value
        origin = key if known else self._renamed_from(digest)
        self._note_rename(origin or key, key)
        # Use a fresh context, so that the change is not credited to the caller's turn or tool.
        Context().run(self._record_outside_change, key, value, origin)
        return value

    def look_at(
        self, paths: Iterable[str], key_of: Callable[[str], str]
    ) -> dict[str, tuple[str, FileValue]]:
        """Return the key and value of each path that is a file. Other paths are skipped."""
        found: dict[str, tuple[str, FileValue]] = {}
        for path in paths:
            with suppress(OSError, ValueError, TypeError):
                if (value := self.look(key := key_of(path))) is not MISSING:
                    found[path] = key, value
        return found

    def _renamed_from(self, digest: str | None) -> str | None:
        old = self.register.key_with(digest) if digest else None
        return old if old and not os.path.lexists(os.path.join(self.folder.root, old)) else None

    def _record_outside_change(self, key: str, value: FileValue, origin: str | None) -> None:
        """Record a change that someone unknown made.

        The file's last value is recorded as read, so that lineage continues through the change.
        """
        changes = {key: value} | ({origin: MISSING} if origin and origin != key else {})
        with Scope(lambda: Turn(Identity(), (), OUTSIDE_TURN, outer=None)) as turn:
            if origin and value is not MISSING:
                seen = Seen("", origin, Content(self.register.digest(origin) or ""))
                read = ReadEvent(*turn.header, self.name, turn.producer.now(), [seen], True)
                turn.producer.emit(turn.branch, read)
            for changed, new in changes.items():
                attempt = self._attempt(changed, new)
                attempt.is_past = True
                with attempt:
                    self.register.note(changed, _digest_of(new))

    def catch_up(self, keys: Iterable[str] | None = None) -> None:
        """Record the outside changes to the files in `keys`, or else to every recorded file."""
        if not os.path.isdir(self.folder.root):
            return
        with self.lock():
            for key in self._recorded_or_renamed() if keys is None else keys:
                with suppress(OSError, UsageError):  # a remedy reports what it cannot read
                    self.look(key)

    def _recorded_or_renamed(self) -> Iterator[str]:
        """Yield the keys to check: renamed files, then all recorded ones.

        The new names come first, or the old ones would be taken for deleted.
        """
        known = sorted(self.register.keys())
        if not all(os.path.lexists(os.path.join(self.folder.root, key)) for key in known):
            with suppress(OSError):
                for key in sorted(set(self.folder.files()).difference(known)):
                    if self._renamed_from(_digest_of(self.folder.value(key))):
                        yield key
        yield from known

    def deliver(self, key: str, value: FileValue) -> FileValue:
        """Record a read of what `look` returned, and return what the reader may be given."""
        return cast(FileValue, self.read().serve("", key, value).value)

    def allowed_line(self, key: str, line: str) -> str | None:
        """Return one line of a file without its suspended statements, or None if none is left."""
        allowed = self.read().allowed("", key, line, partial=True)
        return allowed if isinstance(allowed, str) else None

    def _read_kept(self, key: str, changes: FileChanges) -> None:
        """Record a read of a file whose lines a change keeps.

        It is a read of the whole value if suspended lines are kept too, as in an edit in place, and
        otherwise of the filtered value.
        """
        reading, value = self.read(), changes.before[key]
        if changes.keeps(value, besides=reading.allowed("", key, value)):
            reading.saw_all([("", key, value)])
        else:
            reading.serve("", key, value)

    def _attempt(self, key: str, value: FileValue, mode_of: str | None = None) -> WriteAttempt:
        options = None if value is MISSING else self.folder.options_of(mode_of or key)
        return super().write("", key, value, options=options)

    @contextmanager
    def changing(self, changes: FileChanges) -> Iterator[None]:
        """Wrap a call that is meant to change some files, and record what they hold afterwards.

        If a new value keeps any line of an old one, it was made from it, so the old one is recorded
        as read.
        """
        before, intended = changes
        for key in changes.kept():
            self._read_kept(key, changes)
        moved = {value: key for key, value in before.items() if intended.get(key) is MISSING}
        for key, value in intended.items():
            if value is not MISSING and value in moved:
                self._note_rename(moved[value], key)
        attempts = {
            key: self._attempt(key, value, moved.get(value)) for key, value in intended.items()
        }
        with together(list(attempts.values())):
            has_failed = True
            try:
                yield
                has_failed = False
            finally:
                for key, attempt in attempts.items():
                    self._settle(attempt, before[key], intended[key], has_failed)

    def changing_by(self, plan: Callable[[], FileChanges]) -> AbstractContextManager[None]:
        """Wrap a library's call as `changing` does, with the changes that `plan` predicts.

        If `plan` fails on a bad path or argument, nothing is recorded, and the library is left to
        report the error.
        """
        try:
            changes = plan()
        except (OSError, ValueError, TypeError):
            changes = FileChanges({}, {})
        return self.changing(changes)

    def _settle(
        self, attempt: WriteAttempt, before: FileValue, intended: FileValue, has_failed: bool
    ) -> None:
        key = attempt.intent.key
        try:
            after = self.folder.value(key)
        except (OSError, UsageError):
            attempt.state = "in-doubt"
            return
        if after == before and (has_failed or after != intended or after is MISSING):
            attempt.state = "aborted" if has_failed else "no-effect"
        elif (after is MISSING) != (intended is MISSING):
            attempt.state = "no-effect"  # someone else did that, and the next look records it
        else:
            attempt.state, attempt.value = "committed", MISSING if after == intended else after
            self.register.note(key, _digest_of(after))

    def write(self, namespace: str, key: str, value: object, **options: Any) -> WriteAttempt:
        """Make a write for `undo`, `erase` or `adopt`, which also updates the register."""
        plain = super().write(namespace, key, value, **options)
        return _RegisteredAttempt(self, plain, value)


class _RegisteredAttempt(WriteAttempt):
    def __init__(self, memory: FileMemory, plain: WriteAttempt, value: object) -> None:
        super().__init__(plain.intent, value, plain._parents, plain._is_strict)
        self._memory, self._lock = memory, memory.lock()

    def __enter__(self) -> Self:
        self._lock.acquire()
        try:
            return super().__enter__()
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            super().__exit__(kind, error, traceback)
            if error is None and self.state is None:
                self._memory.register.note(self.intent.key, _digest_of(self._value))
        finally:
            self._lock.release()
