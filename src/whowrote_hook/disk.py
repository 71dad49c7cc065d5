"""Lists and reads the files of a folder. The hook and `whowrote.watch(Path)` share this."""

import os
import stat
from collections.abc import Iterable, Iterator

#: A larger file is recorded by its digest.
MAX_FILE_BYTES = 8 << 20
#: How the name of a file ends while whowrote is writing it.
DRAFT_SUFFIX = ".whowrote-draft"
_SKIPPED_FOLDERS = (".git", ".whowrote")


def key_within(root: str, path: str) -> str | None:
    """Follow a path's links, and return it relative to `root`, or None if it leads outside.

    `root` must have no links in it. The root's own key is empty.
    """
    real, prefix = os.path.realpath(os.path.join(root, path)), os.path.join(root, "")
    return real[len(prefix) :] if real == root or real.startswith(prefix) else None


def list_files(
    root: str, parts: Iterable[str], home: str, *, skip_forbidden: bool = False
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the key and status of each regular file in some files and folders of `root`.

    The part "" is all of it. Links inside a folder are left out: one that stays in the root is
    another name for a file that has its own, and any other is not part of the store.
    """
    pending = [key for part in parts if (key := key_within(root, part)) is not None]
    done = set()
    while pending:
        if (key := pending.pop()) in done:
            continue
        done.add(key)
        path = f"{root}/{key}" if key else root
        try:
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                yield key, status
            elif stat.S_ISDIR(status.st_mode) and path != home:
                prefix = f"{key}/" if key else ""
                pending += [
                    prefix + name
                    for name in sorted(os.listdir(path), reverse=True)
                    if name not in _SKIPPED_FOLDERS and not name.endswith(DRAFT_SUFFIX)
                ]
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            if not skip_forbidden:
                raise


def read_file(path: str) -> str | tuple[str, int] | None:
    """Return a file's text exactly as it is, or None if there is no regular file there.

    For a file that is too large, or is not UTF-8 text, return its SHA-256 and its size.
    """
    try:
        # Opening a named pipe would otherwise wait for its writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size <= MAX_FILE_BYTES:
            data = b""
            while len(data) <= MAX_FILE_BYTES and (
                more := os.read(descriptor, status.st_size + 4096)
            ):
                data += more
            return text_or_digest(data)
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            import hashlib  # it takes a few milliseconds, which most calls of the hook can save

            return hashlib.file_digest(file, "sha256").hexdigest(), status.st_size
    finally:
        os.close(descriptor)


def text_or_digest(data: bytes) -> str | tuple[str, int]:
    if len(data) <= MAX_FILE_BYTES and b"\0" not in data:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    import hashlib

    return hashlib.sha256(data).hexdigest(), len(data)
