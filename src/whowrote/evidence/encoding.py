"""SDK events as JSON: the body of a journal record and of an OTLP log record alike."""

import re
from itertools import chain
from typing import Any, get_args

import msgspec

from whowrote.evidence.events import (
    AnswerEvent,
    Close,
    Content,
    HandoffEvent,
    Intent,
    Open,
    Outcome,
    ReadEvent,
    Rejection,
    Rotation,
    SdkEvent,
    SourceEvent,
    TraceEvent,
    Unknown,
    Watermark,
)
from whowrote.evidence.ids import derive

EVENT_NAME = "whowrote.evidence.v1"
MAX_TIME = 4_102_444_800 * 10**9  # the year 2100
MAX_COUNT = 1 << 48

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(SdkEvent).decode
_IDS = re.compile(
    r"[0-9a-z]{1,32}-[0-9a-z]{1,32}(?: (?!0{32})[0-9a-f]{32} (?:[0-9a-f]{16})? (?:[0-9a-f]{16})?)?"
).fullmatch
_IS_DIGEST = re.compile(r"(?:[0-9A-Za-z][!-~]{0,127})?").fullmatch
_IS_KIND = re.compile(r"[a-z][0-9a-z_.-]{0,63}").fullmatch
_KINDS = {kind.__struct_config__.tag for kind in get_args(SdkEvent)}
_WITH_CONTENT = frozenset((SourceEvent, AnswerEvent, Intent, Outcome))


class _Header(msgspec.Struct):
    producer: str
    seq: int


class _Envelope(_Header):
    """The fields that every kind of event has. An event outside any trace lacks the last four."""

    type: str
    time: int
    trace: str | None = None
    turn: str = ""
    branch: str = ""
    n: int = 0


def escape_surrogates(text: str) -> str:
    """Spell each lone surrogate, which UTF-8 cannot hold, as its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _escaped(data: Any) -> Any:
    if isinstance(data, str):
        return escape_surrogates(data)
    if isinstance(data, dict):
        return {_escaped(key): _escaped(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_escaped(item) for item in data]
    return data


def encode_event(event: SdkEvent) -> bytes:
    try:
        return _encode(event)
    except UnicodeEncodeError:
        return _encode(_escaped(msgspec.to_builtins(event)))


def decode_event(body: bytes | str) -> SdkEvent | Rejection:
    """Parse and check one event from outside this process."""
    try:
        event: SdkEvent = _decode(body)
    except (ValueError, RecursionError) as error:
        if (unknown := _as_unknown(body)) is None:
            return _reject(body, str(error))
        event = unknown
    fault = _fault(event)
    return event if fault is None else _reject(body, fault)


def _as_unknown(body: bytes | str) -> Unknown | None:
    """Decode an event of a kind that this release does not know.

    Return None for any other fault.
    """
    try:
        sent = msgspec.json.decode(body, type=_Envelope)
    except (ValueError, RecursionError):
        return None
    if sent.type in _KINDS:
        return None
    trace = 2 * derive(f"{sent.producer} {sent.seq}") if sent.trace is None else sent.trace
    place = trace, sent.turn, sent.branch, sent.n
    return Unknown(sent.producer, sent.seq, sent.time, *place, sent.type, _as_bytes(body))


def _as_bytes(body: bytes | str) -> bytes:
    return body.encode(errors="backslashreplace") if isinstance(body, str) else body


def _contents(event: Any) -> list[Content | None]:
    if type(event) is ReadEvent:
        return [seen.content for seen in event.seen]
    return [event.content] if type(event) in _WITH_CONTENT else []


def _fault(event: SdkEvent) -> str | None:
    ids = [event.producer]
    times, counts = [event.time], [event.seq - 1]
    if isinstance(event, TraceEvent):
        ids = [f"{event.producer} {event.trace} {event.turn} {event.branch}"]
        counts.append(event.n)
    if type(event) is ReadEvent:
        times += event.began, event.ended or 0
    elif type(event) is Open:
        counts.append(event.identity.generation or 0)
    elif type(event) is Rotation:
        counts.append(event.generation or 0)
    elif type(event) is HandoffEvent:
        times.append(event.within)
    elif type(event) is Outcome:
        counts.append(event.intent)
    elif type(event) is Close:
        counts.append(event.outlived)
    elif type(event) is Intent:
        counts += event.occurrence, *chain.from_iterable(event.derived_from or ())
        if event.options and not _fits(event.options):
            return "its options hold a number beyond 64 bits, or are nested too deeply"
    elif type(event) is Watermark:
        ids += (f"{event.producer} {trace} {turn} " for trace, turn in event.running)
    elif type(event) is Unknown and not _IS_KIND(event.kind):
        return "its type is malformed"
    for content in _contents(event):
        if content and not (_IS_DIGEST(content.digest) and _IS_DIGEST(content.alias)):
            return "a digest is malformed"
    if not all(map(_IDS, ids)):
        return "its producer, trace, turn or branch id is malformed"
    if min(times) < 0 or max(times) > MAX_TIME:
        return "a time is not in Unix nanoseconds between 1970 and 2100"
    if min(counts) < 0 or max(counts) > MAX_COUNT:
        return "a sequence number or generation is out of range"
    return None


def _fits(options: object) -> bool:
    """Say whether options can be stored as MessagePack, which holds less than JSON can."""
    try:
        msgspec.msgpack.encode(options)
    except (OverflowError, RecursionError):
        return False
    return True


def _reject(body: bytes | str, reason: str) -> Rejection:
    payload = _as_bytes(body)
    rejection = Rejection(f"not valid evidence: {reason}", payload)
    try:
        header = msgspec.json.decode(payload, type=_Header)
    except (ValueError, RecursionError):
        return rejection
    if _IDS(header.producer) and 0 < header.seq <= MAX_COUNT:
        rejection.producer, rejection.seq = header.producer, header.seq
    return rejection
