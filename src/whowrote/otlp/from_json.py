"""OTLP/JSON, and the near misses that real exports have, turned into serialised items.

Protobuf's own JSON parser reads hex ids as base64, fails a whole request for one bad item, and is
several times slower than this walk over the same descriptors.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Error as ProtobufError
from msgspec import Raw, Struct

from whowrote.evidence.events import Rejection
from whowrote.otlp.messages import MAX_VALUES, MESSAGES, SMALL_BYTES
from whowrote.otlp.wire import ItemBatch, MalformedError, Signal, batched

T = TypeVar("T")
MAX_DEPTH = 96  # protobuf stops at 100
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*").fullmatch
_VALUE_MARKS = (b",", b"[", b"{")
_ABSENT = Raw()
_UP_TO_A_LONE_SURROGATE = re.compile(
    rb"((?:[^\\]++|\\ud[89ab]..\\ud[c-f]..|\\(?!ud[89a-f]).)*+)(\\ud)?", re.IGNORECASE | re.DOTALL
)


class _ScopeGroup(Struct, gc=False):
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None
    logRecords: list[Raw] | None = None


class _ResourceGroup(Struct, gc=False):
    resource: Raw = _ABSENT
    scopeSpans: list[_ScopeGroup] | None = None
    scope_spans: list[_ScopeGroup] | None = None
    instrumentationLibrarySpans: list[_ScopeGroup] | None = None
    scopeLogs: list[_ScopeGroup] | None = None
    scope_logs: list[_ScopeGroup] | None = None
    instrumentationLibraryLogs: list[_ScopeGroup] | None = None

    def items(self, signal: Signal) -> list[Raw]:
        if signal == "traces":
            scopes = self.scopeSpans or self.scope_spans or self.instrumentationLibrarySpans
            return [span for scope in scopes or () for span in scope.spans or ()]
        scopes = self.scopeLogs or self.scope_logs or self.instrumentationLibraryLogs
        return [
            log for scope in scopes or () for log in scope.logRecords or scope.log_records or ()
        ]


class Document(Struct, gc=False):
    """An export request, with its items still unparsed."""

    resourceSpans: list[_ResourceGroup] | None = None
    resource_spans: list[_ResourceGroup] | None = None
    batches: list[_ResourceGroup] | None = None  # Tempo
    resourceLogs: list[_ResourceGroup] | None = None
    resource_logs: list[_ResourceGroup] | None = None
    resourceMetrics: Raw = _ABSENT
    result: "Document | str | None" = None  # Jaeger's query API
    trace: "Document | str | None" = None  # Tempo's; in SDK evidence, an id
    producer: str | None = None  # SDK evidence, which is not OTLP
    data: Raw = _ABSENT  # traces in another format

    def groups(self, signal: Signal) -> list[_ResourceGroup]:
        if isinstance(inner := self.result or self.trace, Document):
            return inner.groups(signal)
        if signal == "traces":
            return self.resourceSpans or self.resource_spans or self.batches or []
        return self.resourceLogs or self.resource_logs or []


_decode_any = msgspec.json.Decoder().decode
_decode_document = msgspec.json.Decoder(Document).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_STARTS_ARRAY = re.compile(rb"\s*\[").match


def parse_documents(text: bytes) -> list[Document]:
    return [*map(parse_document, split_array(text))]


def split_array(text: bytes) -> list[Raw]:
    """Return the members of a JSON array, or any other text as it is, without parsing them."""
    text = _without_lone_surrogates(text)
    return _parse(_decode_array, text) if _STARTS_ARRAY(text) else [Raw(text)]


def parse_document(text: Raw) -> Document:
    return _parse(_decode_document, text)


def _parse(decode: Callable[[Any], T], text: bytes | Raw) -> T:
    try:
        return decode(text)
    except RecursionError:
        raise MalformedError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise MalformedError(f"it is not OTLP JSON: {error}") from None


def _without_lone_surrogates(text: bytes) -> bytes:
    """Escape the lone surrogates in JSON, which JavaScript writes when it cuts an emoji in half."""
    if b"\\ud" not in text and b"\\uD" not in text:
        return text
    return _UP_TO_A_LONE_SURROGATE.sub(
        lambda found: b"%b\\%b" % found.groups() if found[2] else found[0], text, MAX_VALUES
    )


def json_batches(document: Document, signal: Signal) -> Iterator[ItemBatch]:
    for group in document.groups(signal):
        if not (items := group.items(signal)):
            continue
        resource = _serialise(bytes(group.resource) or b"{}", "resource")
        texts = map(bytes, items)
        if isinstance(resource, Rejection):
            reason = f"its resource is bad: {resource.reason}"
            yield from batched(signal, b"", (Rejection(reason, text) for text in texts))
        else:
            yield from batched(signal, resource, (_serialise(text, signal) for text in texts))


def has_more_values(text: bytes, limit: int) -> bool:
    """Say whether JSON holds more than `limit` values, without building them."""
    if sum(map(text.count, _VALUE_MARKS)) <= limit:
        return False
    text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    count = is_in_string = 0
    for at in range(0, len(text), SMALL_BYTES):
        pieces = text[at : at + SMALL_BYTES].split(b'"')
        count += sum(map(b"".join(pieces[is_in_string::2]).count, _VALUE_MARKS))
        if count > limit:
            return True
        is_in_string = (is_in_string + len(pieces) - 1) % 2
    return False


def structured(value: Any) -> Any:
    """Decode a string that holds a JSON array or object. Return anything else as it is."""
    if type(value) is not str or not value.lstrip().startswith(("[", "{")):
        return value
    if len(value) > SMALL_BYTES and has_more_values(value.encode(), MAX_VALUES):
        return value
    try:
        return _decode_any(value)
    except (ValueError, RecursionError):
        try:
            return json.loads(value)  # it allows lone surrogates
        except (ValueError, RecursionError):
            return value


def unquoted(value: Any) -> Any:
    """Decode a string that holds a JSON string or null. Return anything else as it is."""
    if type(value) is not str or not (value.startswith('"') or value == "null"):
        return value
    try:
        return _decode_any(value)
    except ValueError:
        return value


def _serialise(text: bytes, kind: str) -> bytes | Rejection:
    message = MESSAGES[kind]
    if len(text) > SMALL_BYTES and has_more_values(text, 2 * MAX_VALUES):
        return Rejection(f"it has more than {MAX_VALUES} fields and values", text)
    try:
        data = msgspec.json.decode(text)
        arguments = _arguments({} if data is None else data, _table(message.DESCRIPTOR), 0)
        return message(**arguments).SerializeToString()  # type: ignore[no-any-return]
    except RecursionError:
        return Rejection("its values are nested too deeply", text)
    except MalformedError as error:
        return Rejection(str(error), text)
    except (ValueError, ProtobufError):
        return Rejection("it has text that is not UTF-8, or a number that is out of range", text)


def _arguments(data: Any, table: dict[str, Any], depth: int) -> dict[str, Any]:
    if type(data) is not dict:
        raise MalformedError("it has something else where a JSON object belongs")
    if depth > MAX_DEPTH:
        raise RecursionError
    arguments: dict[str, Any] = {}
    for key, value in data.items():
        if value is None or key not in table:
            continue
        name, is_list, inner, convert = table[key]
        if is_list and type(value) is not list:
            raise MalformedError(f"its {key} is not a list")
        if inner is None:
            try:
                arguments[name] = list(map(convert, value)) if is_list else convert(value)
            except (ValueError, TypeError, AttributeError, OverflowError):
                raise MalformedError(f"its {key} has the wrong type or form") from None
        elif is_list:
            members = _table(inner)
            arguments[name] = [_arguments(item, members, depth + 1) for item in value]
        else:
            arguments[name] = _arguments(value, _table(inner), depth + 1)
    return arguments


@cache
def _table(descriptor: Any) -> dict[str, Any]:
    """Map both spellings of each field's name to the way to read it."""
    table = {}
    for member in descriptor.fields:
        is_list = isinstance(member.default_value, list)
        entry = member.name, is_list, member.message_type, _converter(member)
        table[member.name] = table[member.json_name] = entry
    return table


def _converter(member: Any) -> Callable[[Any], Any]:
    if member.enum_type is not None:
        numbers = {value.name: value.number for value in member.enum_type.values}
        return lambda value: numbers[value] if value in numbers else _integer(value)
    converters: dict[int, Callable[[Any], Any]] = {
        FieldDescriptor.TYPE_STRING: str.__str__,
        FieldDescriptor.TYPE_BYTES: _id if member.name.endswith("_id") else _base64,
        FieldDescriptor.TYPE_DOUBLE: float,
        FieldDescriptor.TYPE_BOOL: lambda value: msgspec.convert(value, bool, strict=False),
    }
    return converters.get(member.type, _integer)


def _integer(value: Any) -> int:
    if type(value) is float and not value.is_integer():
        raise ValueError
    return int(value)


def _id(text: str) -> bytes:
    # Base64 of 8 or 16 bytes is never 16 or 32 characters long, and so is never taken for hex.
    if len(text) in (11, 12, 22, 24) and not _HEX(text):
        return _base64(text)
    return bytes.fromhex(text)


def _base64(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
