"""The one canonical form of a value, its digest, and the way back to the value and its text."""

import base64
import hmac
import json
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from hashlib import sha256
from types import NoneType
from typing import Any

import msgspec

from whowrote.evidence.events import Absence, Content, Form

MAX_CONTENT_BYTES = 8 << 20
_SHORT_TEXT = MAX_CONTENT_BYTES // 8  # an escape takes six bytes at most


class Fingerprint(msgspec.Struct, frozen=True):
    """Stands for a value that is recorded by its digest alone, such as a binary file."""

    sha256: str
    absent: Absence


_open_stores: ContextVar[tuple[int, ...]] = ContextVar("whowrote.encoding", default=())


def _plain_store(store: Mapping[Any, Any]) -> object:
    """Return the data of a watched mapping that is inside a value.

    Reading it encodes each of its own values, so one that refers back to it is refused at once.
    """
    if id(store) in (outer := _open_stores.get()):
        raise ValueError("The value holds itself.")
    token = _open_stores.set((*outer, id(store)))
    try:
        return json.loads(canonical(dict(store.items())))
    finally:
        _open_stores.reset(token)


def _plain(value: object) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return _plain_store(value) if hasattr(value, "__whowrote__") else dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, int | float):
        return value.real
    raise TypeError(type(value).__name__)


_encode = msgspec.json.Encoder(enc_hook=_plain, order="sorted").encode
_decode = msgspec.json.Decoder().decode
_encode_unsorted = msgspec.json.Encoder(enc_hook=_plain).encode
# Bound now, as watching a dict wraps the module's function, and `_plain` must see that dict itself.
_to_builtins = partial(msgspec.to_builtins, enc_hook=_plain, str_keys=True)


def _whole_as_integer(number: str) -> int | float:
    return int(number[:-2]) if number.endswith(".0") else float(number)


_decode_whole = msgspec.json.Decoder(float_hook=_whole_as_integer).decode
_has_whole_float = re.compile(rb"\.0(?:[,\]}]|$)").search


def canonical(value: object) -> bytes:
    """Return compact JSON with sorted keys: the same bytes after any JSON round trip."""
    try:
        return _encode(value)
    except TypeError:  # keys that are not strings cannot be sorted until they are
        return _encode(_decode(_encode_unsorted(value)))
    except UnicodeEncodeError:  # a lone surrogate, which only an escape can spell
        plain = _to_builtins(value)
        text = json.dumps(plain, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        return text.encode(errors="backslashreplace")


def try_canonical(value: object) -> bytes | None:
    """As `canonical`, but return None for a value that cannot be encoded."""
    try:
        try:
            return _encode(value)  # this runs for every value that is read, so it saves a call
        except (TypeError, UnicodeEncodeError):
            return canonical(value)
    except Exception:  # the value's own code ran, and may have raised anything
        return None


def _form(value: object, encoded: bytes) -> Form:
    if isinstance(value, (bytes, bytearray)):
        return "bytes"
    if not isinstance(value, (dict, list, int, float, NoneType)):
        return "object"
    try:
        return "json" if _decode(encoded) == value else "object"
    except ValueError:  # a lone surrogate, or an array inside that has no truth value
        return "json" if canonical(json.loads(encoded)) == encoded else "object"
    except Exception:  # the comparison ran the code of something inside it
        return "object"


class Capture:
    """Copies values into `Content`.

    It never raises: if a value cannot be kept, `absent` says why.
    """

    def __init__(self, key: str | None = None, *, keep: bool = True) -> None:
        self._key = key.encode() if key else None
        self._prefix = f"{self._hmac(b'key id')[:8]}:" if key else ""
        self._keep, self._is_plain = keep, keep and not key

    def _hmac(self, data: bytes) -> str:
        return hmac.digest(self._key or b"", data, "sha256").hex()

    def digest(self, encoded: bytes) -> str:
        if self._key is None:
            return sha256(encoded).hexdigest()[:32]
        return self._prefix + self._hmac(encoded)[:32]

    def alias(self, encoded: bytes) -> str:
        """Return a value's digest with 1.0 written as 1, or "" if that changes nothing."""
        if encoded.startswith(b'"') or not _has_whole_float(encoded):
            return ""
        try:
            respelt = _encode(_decode_whole(encoded))
        except (ValueError, RecursionError):  # a lone surrogate, or very deep nesting
            return ""
        return "" if respelt == encoded else self.digest(respelt)

    def of(self, value: object) -> Content:
        if type(value) is str and self._is_plain and value.isascii() and len(value) < _SHORT_TEXT:
            encoded = _encode(value)  # the commonest case needs none of the checks below
            return Content(sha256(encoded).hexdigest()[:32], encoded.decode())
        try:
            encoded = canonical(value)
        except Exception:  # the value's own code ran, and may have raised anything
            return Content(absent="unserialisable")
        return self.of_encoded(value, encoded, self.digest(encoded))

    __call__ = of

    def of_encoded(self, value: object, encoded: bytes, digest: str) -> Content:
        if type(value) is Fingerprint:
            return Content(digest, absent=value.absent)
        alias = self.alias(encoded)
        if not self._keep:
            return Content(digest, absent="withheld", alias=alias)
        if len(encoded) > MAX_CONTENT_BYTES:
            return Content(digest, absent="oversized", alias=alias)
        form = "json" if type(value) is str else _form(value, encoded)
        return Content(digest, encoded.decode(), form, None, alias)


def key_of(digest: str) -> str:
    """Name the key that a digest was made under. Digests under two keys cannot be compared."""
    return digest[:-32]


def json_of(content: Content | None) -> Any:
    """Return the value as JSON data, or None if it was not kept. Bytes stay in base64."""
    if content is None or content.json is None:
        return None
    try:
        return _decode(content.json)
    except (ValueError, RecursionError):
        try:
            return json.loads(content.json)  # it allows lone surrogates
        except (ValueError, RecursionError):
            return content.json  # another producer sent something else, which is still text


def value_of(content: Content) -> Any:
    """Return the value that was captured, as nearly as its form allows."""
    data = json_of(content)
    return base64.b64decode(data) if content.form == "bytes" else data


def leaves(data: object) -> Iterator[str]:
    """Yield the strings and numbers inside JSON data, in order, without its keys."""
    stack = [data]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list):
            stack.extend(reversed(item))
        elif item is not None and not isinstance(item, bool):
            yield str(item)


def texts_of(content: Content | None) -> list[str]:
    """Return the text that a person would see in a value."""
    if content is None or content.json is None:
        return []
    if content.form == "bytes":
        try:
            return [value_of(content).decode(errors="replace")]
        except (ValueError, TypeError):
            return [content.json]
    data = json_of(content)
    return [data] if type(data) is str else list(leaves(data))
