"""Decodes the body of an export request, within the limits of what a collector takes."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from whowrote.otlp.from_json import has_more_values, json_batches, parse_documents
from whowrote.otlp.wire import (
    JSON,
    MAX_FIELDS,
    PROTOBUF,
    ItemBatch,
    MalformedError,
    Signal,
    TooLargeError,
    protobuf_batches,
)

MAX_BODY_BYTES = 64 << 20
MAX_JSON_VALUES = 1 << 22
TOO_LARGE = f"it is larger than {MAX_BODY_BYTES >> 20} MiB. Send smaller batches"


def _inflate(body: bytes) -> bytes:
    inflater = zlib.decompressobj()
    data = inflater.decompress(body, MAX_BODY_BYTES + 1)
    if not inflater.eof and len(data) <= MAX_BODY_BYTES:
        raise EOFError
    return data


#: Maps each Content-Encoding to a decoder that stops one byte past the size limit.
ENCODINGS: dict[str, Callable[[bytes], Any]] = {
    "identity": lambda body: body,
    "gzip": lambda body: gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1),
    "deflate": _inflate,
}


class Request(NamedTuple):
    signal: Signal
    body: bytes
    media_type: str = PROTOBUF
    encoding: str = "identity"

    def batches(self) -> Iterator[ItemBatch]:
        """Return the request's batches.

        Raise `MalformedError` or `TooLargeError` if it is unusable.
        """
        try:
            body = ENCODINGS[self.encoding](self.body)
        except (OSError, EOFError, zlib.error):
            raise MalformedError(f"its {self.encoding} data is cut short or damaged") from None
        if len(body) > MAX_BODY_BYTES:
            raise TooLargeError(f"decompressed, {TOO_LARGE}")
        if self.media_type == JSON:
            return self._json_batches(body)
        return iter(list(protobuf_batches(body, self.signal)))  # refuse before any item is parsed

    def _json_batches(self, body: bytes) -> Iterator[ItemBatch]:
        if has_more_values(body, MAX_JSON_VALUES):
            raise TooLargeError(f"it has more than {MAX_JSON_VALUES} values. Send smaller batches")
        documents = parse_documents(body or b"{}")
        other: Signal = "logs" if self.signal == "traces" else "traces"
        if any(document.groups(other) for document in documents):
            raise MalformedError(f"it holds {other}. Send those to /v1/{other}")
        groups = (group for document in documents for group in document.groups(self.signal))
        if sum(len(group.items(self.signal)) for group in groups) > MAX_FIELDS:
            raise TooLargeError(f"it has more than {MAX_FIELDS} items. Send smaller batches")
        for document in documents:
            yield from json_batches(document, self.signal)
