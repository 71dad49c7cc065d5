"""Watches a `FilesystemBackend`.

Its async methods call the sync ones, so only those are wrapped.
"""

import copy
from collections.abc import Callable
from logging import WARNING
from typing import Any, TypeVar

from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    FileData,
    FileDownloadResponse,
    FileUploadResponse,
    GrepResult,
    ReadResult,
    WriteResult,
)
from deepagents.backends.utils import slice_read_response

from whowrote.errors import UsageError
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.common.subclassing import mixed_in
from whowrote.integrations.files.changes import FileChanges, deleting, editing, overwriting
from whowrote.integrations.files.memory import FileMemory
from whowrote.sdk.access import MISSING
from whowrote.sdk.sink import log_once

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
            log_once(
                WARNING,
                f"A FilesystemBackend used a file outside {self._memory.folder.root}, which is not "
                "recorded. Make it with virtual_mode=True, so that it stays inside.",
            )
            raise

    def _change(self, plan: Callable[[], FileChanges], call: Callable[[], T]) -> T:
        with self._memory.lock(), self._memory.changing_by(plan):
            return call()

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        with self._memory.lock():
            found = self._memory.look_at([file_path], self._key)
            result = self.__wrapped__.read(file_path, offset, limit)
            if result.error is not None or not found:
                return result
            key, value = found[file_path]
            if (allowed := self._memory.deliver(key, value)) is value:
                return result
        if not isinstance(allowed, str):
            return ReadResult(error=f"File '{file_path}' not found")
        return slice_read_response(FileData(content=allowed, encoding="utf-8"), offset, limit)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        with self._memory.lock():
            found = self._memory.look_at(paths, self._key)
            responses = self.__wrapped__.download_files(paths)
            for response in responses:
                if response.content is None or response.path not in found:
                    continue
                key, value = found[response.path]
                if (allowed := self._memory.deliver(key, value)) is MISSING:
                    response.content, response.error = None, "file_not_found"
                elif allowed is not value and isinstance(allowed, str):
                    response.content = allowed.encode()
            return responses

    def grep(self, *args: Any, **kwargs: Any) -> GrepResult:
        """Search, and then record the matching files as read.

        The folder is not locked during the search, which can take long.
        """
        result = self.__wrapped__.grep(*args, **kwargs)
        with self._memory.lock():
            paths = dict.fromkeys(match["path"] for match in result.matches or ())
            for path, (key, value) in self._memory.look_at(paths, self._key).items():
                if (allowed := self._memory.deliver(key, value)) is not value:
                    result.matches = [
                        match
                        for match in result.matches or ()
                        if match["path"] != path
                        or (allowed is not MISSING and self._trim(key, match))
                    ]
        return result

    def _trim(self, key: str, found: Any) -> bool:
        """Take suspended statements out of a match and its context. Say if any of it is left."""
        for side in {"context_before", "context_after"} & found.keys():
            found[side] = [line for line in found[side] if self._trim(key, line)]
        found["text"] = self._memory.allowed_line(key, found["text"])
        return found["text"] is not None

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


def watch_folder_backend(target: FilesystemBackend, name: str | None, shared: bool) -> object:
    require_hooks("deepagents", target, {"cwd": "", "_resolve_path": ""})
    backend: Any = copy.copy(target)
    backend.__class__ = mixed_in(_WatchedFolderBackend, type(target))
    backend.__wrapped__, backend._memory = target, FileMemory.watching(target.cwd, name, shared)
    return backend
