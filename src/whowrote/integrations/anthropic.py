"""Anthropic's memory tool, sync or async, when it keeps its files in a folder."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from anthropic.lib.tools import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool, ToolError

from whowrote.errors import UsageError
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.proxy import Call, Proxy, operation
from whowrote.integrations.common.steps import Steps
from whowrote.integrations.files.changes import FileChanges, deleting, editing, moving, overwriting
from whowrote.integrations.files.memory import FileMemory
from whowrote.sdk.access import MISSING

TESTED = {"anthropic": "2.25.0"}
METHODS = Methods(
    reads="view",
    writes="call execute create str_replace insert delete rename clear_all_memory",
    neither="name to_dict",
)
_ROOT = "/memories"
_LINE_NUMBER = re.compile(r" *\d+(?:\t|: )").match

T = TypeVar("T")


class WatchedMemoryTool(Proxy):
    __whowrote__: FileMemory

    def call(self, input: object) -> Any:
        """Run the tool's own `call` on this proxy, so that the command it picks is watched."""
        return type(self.__wrapped__).call(self, input)

    def execute(self, command: Any) -> Any:
        return type(self.__wrapped__).execute(self, command)

    def _key(self, path: object) -> str:
        if not isinstance(path, str) or not path.startswith(_ROOT):
            raise UsageError(f"The path is not a memory's path. Give one that starts with {_ROOT}.")
        return self.__whowrote__.folder.key_of(path.removeprefix(_ROOT).lstrip("/"))

    def _locked(self, steps: Steps[T]) -> Steps[T]:
        lock = self.__whowrote__.lock()
        try:
            if inspect.iscoroutinefunction(self.__wrapped__.view):
                yield lock.acquire_later()
            else:
                lock.acquire()
            return (yield from steps)
        finally:
            lock.release()

    def _viewing(self, call: Call) -> Steps[Any]:
        found = self.__whowrote__.look_at([path := _command(call).path], self._key)
        result = yield call()
        if not found:
            return result
        key, value = found[path]
        if (allowed := self.__whowrote__.deliver(key, value)) is MISSING:
            raise ToolError(f"The path {path} does not exist. Please provide a valid path.")
        return result if allowed is value else self._without_suspended(key, result)

    def _without_suspended(self, key: str, result: Any) -> Any:
        """Remove suspended statements from a file's view.

        The remaining lines keep their numbers, by which the model places an insertion.
        """
        if not isinstance(result, str):
            return [
                {**block, "text": self._without_suspended(key, block["text"])}
                if "text" in block
                else block
                for block in result
            ]
        kept = []
        for line in result.split("\n"):
            number = match[0] if (match := _LINE_NUMBER(line)) else ""
            if (text := self.__whowrote__.allowed_line(key, line[len(number) :])) is not None:
                kept.append(number + text)
        return "\n".join(kept)

    def _changing(self, call: Call, plan: Callable[[], FileChanges]) -> Steps[Any]:
        with self.__whowrote__.changing_by(plan):
            return (yield call())

    @operation
    def view(self, call: Call) -> Steps[Any]:
        return self._locked(self._viewing(call))

    @operation
    def create(self, call: Call) -> Steps[Any]:
        def plan() -> FileChanges:
            command = _command(call)
            return overwriting(self.__whowrote__.look, self._key(command.path), command.file_text)

        return self._locked(self._changing(call, plan))

    def _editing(self, call: Call, edit: Callable[[str], str]) -> Steps[Any]:
        def plan() -> FileChanges:
            return editing(self.__whowrote__.look, self._key(_command(call).path), edit)

        result = yield from self._changing(call, plan)
        with suppress(UsageError):  # the result may show the lines around the edit
            if self.__whowrote__.read().may_withhold("", key := self._key(_command(call).path)):
                return self._without_suspended(key, result) or "The file has been edited."
        return result

    @operation
    def str_replace(self, call: Call) -> Steps[Any]:
        def edit(text: str) -> str:
            return text.replace(_command(call).old_str, _command(call).new_str)

        return self._locked(self._editing(call, edit))

    @operation
    def insert(self, call: Call) -> Steps[Any]:
        def edit(text: str) -> str:
            command, lines = _command(call), text.removesuffix("\n").split("\n") if text else []
            lines.insert(command.insert_line, str.rstrip(command.insert_text, "\n"))
            return "\n".join(lines) + "\n"

        return self._locked(self._editing(call, edit))

    @operation
    def delete(self, call: Call) -> Steps[Any]:
        def plan() -> FileChanges:
            memory = self.__whowrote__
            return deleting(memory.look, memory.folder, self._key(_command(call).path))

        return self._locked(self._changing(call, plan))

    @operation
    def rename(self, call: Call) -> Steps[Any]:
        def plan() -> FileChanges:
            memory, command = self.__whowrote__, _command(call)
            paths = map(self._key, (command.old_path, command.new_path))
            return moving(memory.look, memory.folder, *paths)

        return self._locked(self._changing(call, plan))

    @operation
    def clear_all_memory(self, call: Call) -> Steps[Any]:
        memory = self.__whowrote__
        return self._locked(self._changing(call, lambda: deleting(memory.look, memory.folder, "")))


def _command(call: Call) -> Any:
    """Return the method's one argument, whatever a subclass calls it."""
    return next(iter(call.given.values()))


def watch(target: object, name: str | None, shared: bool) -> WatchedMemoryTool | None:
    if not isinstance(target, BetaAbstractMemoryTool | BetaAsyncAbstractMemoryTool):
        return None
    if (root := getattr(target, "memory_root", None)) is None:
        raise UsageError(
            f"whowrote cannot tell where {type(target).__qualname__} keeps its files. If they are "
            f"in a folder, set its memory_root to the one that stands for {_ROOT}. Otherwise watch "
            "the store that it uses, and not the tool."
        )
    return WatchedMemoryTool(target, __whowrote__=FileMemory.watching(root, name, shared))
