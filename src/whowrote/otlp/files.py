"""Reads files of traces as they are found: JSON, JSON Lines or protobuf, each perhaps gzipped."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from msgspec import Raw

from whowrote.evidence.events import Rejection
from whowrote.otlp import wire
from whowrote.otlp.exporter import RESOURCE, log_records
from whowrote.otlp.from_json import has_more_values, json_batches, parse_document, split_array
from whowrote.otlp.jaeger import jaeger_batches
from whowrote.otlp.langfuse import langfuse_batches
from whowrote.otlp.wire import ItemBatch, MalformedError, Signal, TooLargeError

FORMATS = (
    "OTLP as JSON, JSON Lines or protobuf, Jaeger's JSON, and Langfuse's trace export, each with "
    "or without gzip"
)
UNKNOWN_FORMAT = "it is JSON in an unknown format"
MAX_DOCUMENT_BYTES = 512 << 20
MAX_DOCUMENT_VALUES = 1 << 26  # even an empty value takes forty times its size in memory
_HEAD_BYTES = 1 << 16
_TOO_LARGE = f"one document is larger than {MAX_DOCUMENT_BYTES >> 20} MiB. Export it as JSON Lines"
_REQUEST_LINE = re.compile(
    r'\{\s*"(?:resource_?(?:spans|logs|metrics)|type|data|trace|traceID|observations)"',
    re.IGNORECASE,
).match
_SIGNALS: tuple[Signal, ...] = ("traces", "logs")


class _Rewound(io.RawIOBase):
    """A stream whose first bytes can be inspected and then read again, even from a pipe."""

    def __init__(self, stream: Any, advance: Callable[[int], object] = int) -> None:
        self.head = self._unread = stream.read(_HEAD_BYTES)
        self._stream, self._advance = stream, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread[: len(buffer)] or self._stream.read(len(buffer))
        self._unread = self._unread[len(data) :]
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)


def read_file(
    stream: BinaryIO, advance: Callable[[int], object] = int
) -> Iterator[ItemBatch | Rejection]:
    """Yield a file's batches, and a `Rejection` for each document in an unknown format.

    `advance` is told how many more bytes were read. `MalformedError` or `TooLargeError` means that
    the rest of the file cannot be read.
    """
    try:
        source = _Rewound(stream, advance)
        if source.head.startswith(b"\x1f\x8b"):
            source = _Rewound(gzip.GzipFile(fileobj=io.BufferedReader(source)))
        head, reader = source.head, io.BufferedReader(source, _HEAD_BYTES)
        # Protobuf starts with 0x0A, and so does a blank line. JSON in UTF-8 never holds a 0x12.
        if b"\x12" in head and head[:1] == b"\n":
            yield from _protobuf(_at_most(reader.read(MAX_DOCUMENT_BYTES + 1)))
        elif b"\x12" in head and head[4:5] == b"\n" and head[0] <= MAX_DOCUMENT_BYTES >> 24:
            yield from _framed(reader)
        else:
            yield from _json(io.TextIOWrapper(reader, json.detect_encoding(head)))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise MalformedError("its gzip data is cut short or damaged") from None
    except UnicodeError:
        raise MalformedError("it is neither OTLP protobuf nor JSON in UTF-8") from None


def _at_most(data: bytes) -> bytes:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise TooLargeError(_TOO_LARGE)
    return data


def _framed(reader: BinaryIO) -> Iterator[ItemBatch]:
    """Read what the OpenTelemetry Collector's file exporter writes: a length, then a request."""
    while prefix := reader.read(4):
        size = int.from_bytes(prefix)
        if len(prefix) < 4 or size > MAX_DOCUMENT_BYTES or len(body := reader.read(size)) < size:
            raise MalformedError("its last protobuf message is cut short")
        yield from _protobuf(body)


def _protobuf(body: bytes) -> Iterator[ItemBatch]:
    for batch in wire.protobuf_batches(body, "traces", sys.maxsize):
        yield batch._replace(signal="logs") if _is_log(batch.items[0]) else batch


def _is_log(item: Any) -> bool:
    """Say whether a protobuf item is a log record: only those have a time as field 1 or 11."""
    try:
        found = wire.fields(item, 0, len(item))
        return any(number in (1, 11) and kind == wire.FIXED64 for number, kind, _, _ in found)
    except MalformedError:
        return False


def _json(text: io.TextIOBase) -> Iterator[ItemBatch | Rejection]:
    for line_number, source in _documents(text):
        if len(source) > MAX_DOCUMENT_VALUES and has_more_values(source, MAX_DOCUMENT_VALUES):
            raise TooLargeError(
                f"one document has more than {MAX_DOCUMENT_VALUES} values. Export it as JSON Lines"
            )
        try:
            for member in split_array(source):
                yield from _document(member, line_number)
        except MalformedError as error:
            yield Rejection(f"from line {line_number}, {error}", source)


def _document(text: Raw, line_number: int) -> Iterator[ItemBatch | Rejection]:
    try:
        document = parse_document(text)
    except MalformedError as error:
        yield from _downloaded(text) or [
            Rejection(f"from line {line_number}, {error}", bytes(text))
        ]
        return
    if document.producer is not None:  # evidence that the SDK set aside
        yield from wire.batched("logs", RESOURCE, log_records([bytes(text).strip()]))
    elif any(map(document.groups, _SIGNALS)):
        for signal in _SIGNALS:
            yield from json_batches(document, signal)
    elif document.resourceMetrics:
        yield Rejection("it holds metrics, which are not stored", b"")
    else:
        # The APIs of Jaeger and Langfuse both put a list of traces under `data`.
        for trace in split_array(bytes(document.data)) if document.data else [text]:
            yield from _downloaded(trace) or [Rejection(UNKNOWN_FORMAT, bytes(trace))]


def _downloaded(trace: Raw) -> Iterator[ItemBatch] | None:
    return jaeger_batches(trace) or langfuse_batches(trace)


def _documents(text: io.TextIOBase) -> Iterator[tuple[int, bytes]]:
    """Yield each JSON document and its first line's number, holding only one at a time.

    Inside a document, a line that ends a value is never followed by one that starts another.
    """
    document, first, last, number, ending = bytearray(), 0, 0, 0, ""
    while line := text.readline(MAX_DOCUMENT_BYTES + 1):
        number += 1
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        if not first and line[0] not in "{[":
            raise MalformedError(f"line {number} starts neither JSON nor protobuf")
        follows_whole = ending in ("}", "]") and line[0] in "{["
        follows_torn = first == last and document.startswith(b'{"')
        if follows_whole or (follows_torn and _REQUEST_LINE(line)):
            yield first, bytes(document)
            document.clear()
        if not document:
            first = number
        document += line.encode() + b"\n"
        if len(document) > MAX_DOCUMENT_BYTES:
            raise TooLargeError(_TOO_LARGE)
        last, ending = number, line[-1]
    if document:
        yield first, bytes(document)
