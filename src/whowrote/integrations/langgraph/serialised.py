"""Finds and replaces the texts in a checkpoint's values, without making objects of them.

LangGraph packs an object as a MessagePack extension that holds its module, its class and its
fields. Working on that form runs none of the application's code, and changes no other field.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT
from msgspec.msgpack import Ext

from whowrote.errors import WhowroteError
from whowrote.integrations.langgraph.cells import Cell
from whowrote.sdk.transcripts import Role

_ROLES: dict[object, Role] = {
    **dict.fromkeys(("human", "user", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("tool", "function", "ToolMessageChunk"), "tool"),
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "assistant"),
}
_NO_TEXT = "null", "empty", "bytes", "bytearray"
_is_plain_word = re.compile(r"[A-Za-z_]*").fullmatch
_is_unspaced = re.compile(r"[!-~]*").fullmatch
_is_machine_field = re.compile(
    r"(?:.*_)?(?:id|type|name|role|ns|signature|fingerprint|base64)|encrypted_content"
).fullmatch


def decode(cell: Cell, serialiser: Any) -> Any:
    format, _, cipher = cell.format.partition("+")
    if format in _NO_TEXT:
        return None
    if format not in ("msgpack", "json", "jsonb") or (cipher and not hasattr(serialiser, "cipher")):
        raise WhowroteError(
            f"The thread holds a value in the format {cell.format!r}, which whowrote cannot read. "
            "Check the thread by hand, or delete it."
        )
    data = serialiser.cipher.decrypt(cipher, cell.data) if cipher else cell.data
    return msgspec.msgpack.decode(data) if format == "msgpack" else json.loads(data)


def encode(cell: Cell, value: Any, serialiser: Any) -> Cell:
    format, _, cipher = cell.format.partition("+")
    is_packed = format == "msgpack"
    data = msgspec.msgpack.encode(value) if is_packed else json.dumps(value).encode()
    return msgspec.structs.replace(
        cell, data=serialiser.cipher.encrypt(data)[1] if cipher else data
    )


class Site(NamedTuple):
    """Where a text is. Inside a message that has an id, the path starts from that id."""

    path: str
    role: Role = "state"
    is_anchored: bool = False

    def within(self, step: object) -> "Site":
        return Site(f"{self.path}/{step}", self.role, self.is_anchored)


class Rewriter:
    """Passes each text, and each tool call's arguments, through `visit`.

    What `visit` returns unchanged keeps its identity, and so does a value with no change in it.
    Every checkpoint repeats the earlier messages, so an object is visited only the first time.
    """

    def __init__(self, visit: Callable[[Any, Site], Any]) -> None:
        self._visit = visit
        self._objects: dict[bytes, Ext | None] = {}

    def __call__(self, value: Any, site: Site, field: str = "") -> Any:
        if isinstance(value, str):
            return self._text(value, site, field)
        if isinstance(value, list):
            items = [self(item, site.within(at), field) for at, item in enumerate(value)]
            return value if all(map(_same, items, value)) else items
        if isinstance(value, dict):
            return self._fields(value, site)
        if isinstance(value, Ext):
            if (data := bytes(value.data)) not in self._objects:
                self._objects[data] = self._object(value, site)
            return self._objects[data] or value
        return value

    def _text(self, text: str, site: Site, field: str) -> str:
        if field == "arguments":  # some providers also keep a tool call's arguments as JSON
            with suppress(ValueError):
                if isinstance(arguments := json.loads(text), dict):
                    new = self._arguments(arguments, site)
                    return text if new is arguments else json.dumps(new)
        is_label = _is_plain_word(text) or (
            _is_unspaced(text) and (_is_machine_field(field) or text.startswith("data:"))
        )
        return self._visit(text, site) if text and (field == "content" or not is_label) else text

    def _arguments(self, arguments: dict[str, Any], site: Site) -> Any:
        return arguments and self._visit(arguments, site._replace(role="assistant"))

    def _fields(self, fields: dict[Any, Any], site: Site) -> dict[Any, Any]:
        sender = fields.get("role") or fields.get("type")
        if "content" in fields and isinstance(sender, str) and sender in _ROLES:
            id = fields.get("id")
            site = Site(str(id or site.path), _ROLES[sender], bool(id))
        new = {}
        for name, item in fields.items():
            if name in ("args", "input") and "name" in fields and _is_json_object(item):
                new[name] = self._arguments(item, site.within(name))
            elif name == "response_schema":
                new[name] = item
            else:
                new[name] = self(item, site.within(name), str(name))
        return fields if all(map(_same, new.values(), fields.values())) else new

    def _object(self, packed: Ext, site: Site) -> Ext | None:
        """Rewrite the texts in a packed object. Return the new object, or None if none changed."""
        old = msgspec.msgpack.decode(packed.data)
        if packed.code == EXT_DELTA_SNAPSHOT:
            new = self(old, site)
        elif len(old) < 3 or isinstance(old[2], str):  # a pointer, an enum, a date or an id
            return None
        else:
            fields = self(old[2], site)
            new = old if fields is old[2] else [*old[:2], fields, *old[3:]]
        return None if new is old else Ext(packed.code, msgspec.msgpack.encode(new))


def _same(new: object, old: object) -> bool:
    return new is old


def _is_json_object(value: object) -> bool:
    """Say whether a value is a dict of plain JSON data.

    Middleware may put Python objects among a tool's arguments. The texts of such arguments are
    visited one by one.
    """
    with suppress(TypeError, ValueError):
        return isinstance(value, dict) and bool(json.loads(json.dumps(value)) == value)
    return False
