"""Watches a `FilesystemBackend`.

Its async methods call the sync ones, so only those are wrapped.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    FileDownloadResponse,
    FileUploadResponse,
    GrepResult,
    ReadResult,
    WriteResult,
)

from whowrote.errors import UsageError
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.common.subclassing import mixed_in
from whowrote.integrations.files.changes import FileChanges, deleting, editing, overwriting
from whowrote.integrations.files.memory import FileMemory
from whowrote.sdk.sink import log

T = TypeVar("T")


class _WatchedFolderBackend(FilesystemBackend):
    """A copy of the backend that calls the original.

    A proxy will not do, as deepagents checks its class.
    """

    __wrapped__: FilesystemBackend
    _memory: FileMemory

    @property
    def __whowrote__(self) -> FileMemory:
        return self._memory

    def _key(self, path: str) -> str:
        resolved = self.__wrapped__._resolve_path(path)
        try:
            return self._memory.folder.key_of(resolved)
        except UsageError:
            _warn_of_outside(self._memory.folder.root)
            raise

    def _change(self, plan: Callable[[], FileChanges], call: Callable[[], T]) -> T:
        with self._memory.lock(), self._memory.changing_by(plan):
            return call()

    def read(self, file_path: str, *args: Any, **kwargs: Any) -> ReadResult:
        with self._memory.lock():
            found = self._memory.look_at([file_path], self._key)
            result = self.__wrapped__.read(file_path, *args, **kwargs)
            if result.error is None and found:
                self._memory.deliver(*found[file_path])
            return result

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        with self._memory.lock():
            found = self._memory.look_at(paths, self._key)
            responses = self.__wrapped__.download_files(paths)
            for response in responses:
                if response.content is not None and response.path in found:
                    self._memory.deliver(*found[response.path])
            return responses

    def grep(self, *args: Any, **kwargs: Any) -> GrepResult:
        """Search, and then record the matching files as read.

        The folder is not locked during the search, which can take long.
        """
        result = self.__wrapped__.grep(*args, **kwargs)
        with self._memory.lock():
            paths = dict.fromkeys(match["path"] for match in result.matches or ())
            for key, value in self._memory.look_at(paths, self._key).values():
                self._memory.deliver(key, value)
        return result

    def write(self, file_path: str, content: str) -> WriteResult:
        return self._change(
            lambda: overwriting(self._memory.look, self._key(file_path), content),
            lambda: self.__wrapped__.write(file_path, content),
        )

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        def edit(text: str) -> str:
            return text.replace(old_string, new_string)

        return self._change(
            lambda: editing(self._memory.look, self._key(file_path), edit),
            lambda: self.__wrapped__.edit(file_path, old_string, new_string, replace_all),
        )

    def delete(self, file_path: str) -> DeleteResult:
        return self._change(
            lambda: deleting(self._memory.look, self._memory.folder, self._key(file_path)),
            lambda: self.__wrapped__.delete(file_path),
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [response for file in files for response in self._upload(*file)]

    def _upload(self, path: str, content: bytes) -> list[FileUploadResponse]:
        return self._change(
            lambda: overwriting(self._memory.look, self._key(path), content),
            lambda: self.__wrapped__.upload_files([(path, content)]),
        )


@functools.cache
def _warn_of_outside(root: str) -> None:
    log.warning(
        "A FilesystemBackend used a file outside %s, which is not recorded. Make it with "
        "virtual_mode=True, so that it stays inside.",
        root,
    )


def watch_folder_backend(target: FilesystemBackend, name: str | None, shared: bool) -> object:
    require_hooks("deepagents", target, {"cwd": "", "_resolve_path": ""})
    backend: Any = copy.copy(target)
    backend.__class__ = mixed_in(_WatchedFolderBackend, type(target))
    backend.__wrapped__, backend._memory = target, FileMemory.watching(target.cwd, name, shared)
    return backend
