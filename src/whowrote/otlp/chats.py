"""Reads chat messages in the forms that model providers and frameworks give them.

The forms differ in their keys, and agree in substance: a message has a speaker, and parts that are
text, requests for tools, results of tools, or attachments. Any value may come from an attacker, so
nothing here assumes a type.
"""

import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from whowrote.evidence.source_names import INPUT, PROMPT, USER
from whowrote.otlp import conventions
from whowrote.otlp.conventions import PARTS, SPEAKERS, PartKind, Speaker
from whowrote.otlp.from_json import structured, unquoted
from whowrote.otlp.messages import SMALL_BYTES

ATTACHMENT = "attachment"
MAX_WRAPPERS = 4
MAX_PARALLEL_CALLS = 32
MAX_UNBROKEN_CHARACTERS = 2048  # a longer run of ASCII with no space is encoded data

_TEXT_KEYS = ("content", "text", "refusal")
_TOOL_KEYS = ("name", "toolName")
_CALL_KEYS = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "id")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_RESULT_KEYS = ("response", "result", "output", "content")
_IS_OPENING = re.compile(r'\s*(?:[\[{]+\s*(?:"\w+":?\s*["\[]?)?|<\w+>|```\w*)\s*').fullmatch

_Message = dict[str, Any]
_Part = tuple[PartKind | None, Any]  # an attachment has no kind


class ToolResult(NamedTuple):
    tool: str
    call: str | None
    value: Any


#: The tool results in a prompt, and its other sources, each with its name.
Inputs = tuple[list[ToolResult], list[tuple[str, Any]]]


class _TextPart(Struct, gc=False):
    type: Literal["text"]
    content: str


class _TextMessage(Struct, gc=False, forbid_unknown_fields=True):
    """The commonest form: the GenAI conventions' message, with one part that is text."""

    role: str
    parts: tuple[_TextPart]
    finish_reason: str | None = None


_decode_text_messages = msgspec.json.Decoder(list[_TextMessage]).decode


def _text_messages(value: Any) -> list[_TextMessage] | None:
    """Decode a list of `_TextMessage`s, or return None. This is the fast path, as it runs in C."""
    if type(value) is not str or len(value) > SMALL_BYTES or '"tool_call' in value:
        return None
    try:
        return _decode_text_messages(value)
    except (ValueError, RecursionError):
        return None


def inputs_of_call(prompt: Any) -> Inputs:
    """Return what is new in a model's prompt. A prompt of plain text may be anyone's words."""
    if (simple := _text_messages(prompt)) and simple[-1].role == "user":
        words = simple[-1].parts[0].content
        if words[:1] not in "{[" and (len(simple) == 1 or simple[-2].role == "assistant"):
            return [], [(USER, words)]
    prompt = structured(prompt)
    if (messages := _messages(prompt)) is not None:
        return _after_last_reply(messages[:-1] if _ends_in_prefill(messages) else messages)
    text = _text_within(prompt, (*conventions.INPUT_KEYS, "contents"))
    return [], [(PROMPT, text)] if text else []


def inputs_of_agent(given: Any, *, keep_unknown: bool) -> Inputs:
    """Return what an agent was started with. Plain text is taken to be the user's."""
    given = structured(given)
    messages = _messages(given)
    if messages is not None:
        return _after_last_reply(messages)
    if text := _text_within(given, (*conventions.INPUT_KEYS, "messages")):
        return [], [(USER, text)]
    return [], [(INPUT, given)] if given and keep_unknown else []


def _ends_in_prefill(messages: list[_Message]) -> bool:
    """Say whether the program began the model's reply for it, as with "{" to ask for JSON."""
    if not messages or _speaker(last := messages[-1]) != "assistant":
        return False
    parts = _parts(last)
    text = parts[0][1] if len(parts) == 1 and parts[0][0] == "text" else None
    return isinstance(text, str) and not _requests(last, parts) and bool(_IS_OPENING(text))


def inputs_of_run(transcript: Any, first_new: Any) -> Inputs:
    """Return what started a run, from the whole conversation as it stood when the run ended."""
    messages = _messages(structured(transcript)) or []
    start = int(first_new) if str(first_new).isdecimal() and len(str(first_new)) < 10 else 0
    replies = (at for at in range(start, len(messages)) if _speaker(messages[at]) == "assistant")
    end = next(replies, len(messages))
    if first_new is None and any(map(_has_users_words, messages[end:])):
        return [], []  # nothing says which of the user's messages is the new one
    return _after_last_reply(messages[:end]) if end > start else ([], [])


def split_exchange(events: Any) -> tuple[Any, Any]:
    """Split one list of a call's messages into its prompt and its reply."""
    events = structured(events)
    events = [each for each in events if type(each) is dict] if type(events) is list else []
    prompt = [each for each in events if each.get("event.name") != "gen_ai.choice"]
    reply = [each for each in events if each.get("event.name") == "gen_ai.choice"]
    return prompt or None, reply or None


def reply_of(reply: Any, requests: Any = None) -> Any:
    """Return a model's text and the tools that it asked for, or None if there is neither."""
    if requests is None and (simple := _text_messages(reply)) and len(simple) == 1:
        return simple[0].parts[0].content or None
    data = structured(reply)
    if (messages := _messages(data, is_reply=True)) is not None:
        said = [each for message in messages for each in _said(message)]
    else:
        said = [reply] if data else []
    if requests is not None:
        said += _said({"tool_calls": structured(requests)})
    return said[0] if len(said) == 1 else said or None


def reply_of_agent(output: Any, *, keep_unknown: bool) -> Any:
    """Return an agent's last word. Its output may be the whole conversation."""
    data = structured(output)
    if messages := _messages(data):
        return reply_of(messages[-1:]) if _speaker(messages[-1]) == "assistant" else None
    return _text_within(data, conventions.OUTPUT_KEYS) or (data if data and keep_unknown else None)


def result_of(value: Any) -> Any:
    """Return a tool's result without the wrapper that a framework put around it."""
    value = structured(unquoted(value))
    if type(value) is not dict:
        return value
    if "type" in value and len(value) == 2 and value["type"] in ("json", "text"):
        return structured(value.get("value", value))
    message = _unwrapped(value)
    if "tool_call_id" in message and "content" in message:
        return structured(message["content"])
    return value or None  # Google ADK writes an empty object when it withholds a result


def _first(item: dict[str, Any], keys: Iterable[str]) -> Any:
    for key in keys:
        if (value := item.get(key)) is not None:
            return value
    return None


def _text_within(value: Any, keys: tuple[str, ...]) -> str | None:
    """Return the one text in an input or output such as `{"question": "…"}`."""
    for _ in range(MAX_WRAPPERS):
        if type(value) is dict:
            named = [value[key] for key in keys if value.get(key)]
            # Under any other key, a single word is more likely an id than something said.
            prose = [each for each in value.values() if type(each) is str and " " in each]
            value = named[0] if named else prose[0] if len(prose) == len(value) == 1 else None
        elif type(value) is list and len(value) == 1:
            value = value[0]
    return value if type(value) is str and not _is_cut_json(value) else None


def _is_cut_json(text: str) -> bool:
    """Say whether a text is JSON that a length limit cut short. It may hold anyone's words."""
    return text.startswith(('{"', "[{", "[[")) and structured(text) is text


def _messages(value: Any, *, is_reply: bool = False) -> list[_Message] | None:
    """Return the messages in a request, a reply or a list, or None if it holds none."""
    if isinstance(value, list) and value and type(value[0]) is dict and "role" in value[0]:
        return [
            each if type(each) is dict and "role" in each else _unwrapped(each) for each in value
        ]
    for _ in range(MAX_WRAPPERS):
        if type(value) is dict and "role" not in value:
            inner = _first(value, conventions.MESSAGE_KEYS)
            if inner is None:
                inner = _first(value, ("inputs", "input", "outputs", "output", "prompt"))
            if type(inner) not in (dict, list):
                break
            value = inner
        elif type(value) is list and len(value) == 1 and type(value[0]) is list:
            value = value[0] if not _is_pair(value[0]) else [_unwrapped(value[0])]
    items = value if isinstance(value, list) else [value]
    messages = [_unwrapped(structured(item)) for item in items]
    if any(map(_speaker, messages)):
        return messages
    # The messages of a reply need no role, because only the model speaks in it.
    is_spoken = is_reply and all(
        each.keys() & {"content", "parts", "tool_calls"} for each in messages
    )
    return messages if is_spoken else None


def _is_pair(item: Any) -> bool:
    return type(item) is list and len(item) == 2 and type(item[0]) is str and item[0] in SPEAKERS


def _unwrapped(item: Any) -> _Message:
    """Take a message out of a choice, a candidate, or LangChain's serialised forms."""
    if _is_pair(item):
        return {"role": item[0], "content": item[1]}
    if type(item) is not dict:
        return {}
    for key in ("message", "kwargs", "data", "content"):
        inner = item.get(key)
        if "role" not in item and type(inner) is dict and ("content" in inner or "role" in inner):
            item = inner
    return item  # type: ignore[no-any-return]


def _speaker(message: _Message) -> Speaker | None:
    role = message.get("role") or message.get("type")
    if type(role) is not str:
        return None
    if "role" not in message and role in PARTS:  # OpenAI's Responses API lists parts as messages
        return None if PARTS[role] == "text" else "tool" if PARTS[role] == "result" else "assistant"
    speaker = SPEAKERS.get(role) or SPEAKERS.get(role.lower())
    return "tool" if speaker == "user" and message.get("tool_call_id") else speaker


def _parts(message: _Message) -> list[_Part]:
    parts = message.get("parts")
    if parts is None:
        parts = message.get("content")
        if "role" not in message and (part := _part(message))[0] in ("request", "result"):
            return [part]
    if type(parts) is str:
        # OpenLLMetry writes a list of parts as JSON, where plain text would otherwise be.
        listed = structured(parts) if parts.startswith("[{") else None
        if type(listed) is not list or not any(kind for kind, _ in map(_part, listed)):
            return [("text", parts)] if parts else []
        parts = listed
    if type(parts) is not list:
        return [] if parts is None else [_part(parts)]
    return [*map(_part, parts)]


def _part(part: Any) -> _Part:
    if type(part) is not dict:
        return ("text" if type(part) is str else None), part
    if type(name := part.get("type")) is not str:
        name = next((key for key in part if key in PARTS and part[key] is not None), "")
        if part.get("thought"):
            return "thought", part
        if type(part.get(name)) is dict:
            part = part[name]
    kind = PARTS.get(name)
    if kind != "text":
        return kind, part
    text = _first(part, _TEXT_KEYS)
    return (kind, text) if type(text) is str else ("thought", None)  # its text was withheld


def _has_users_words(message: _Message) -> bool:
    return _speaker(message) == "user" and any(kind == "text" for kind, _ in _parts(message))


def _after_last_reply(messages: list[_Message]) -> Inputs:
    """Return the inputs after the model's last reply.

    Earlier ones were sources of earlier calls.
    """
    results: list[ToolResult] = []
    others: list[tuple[str, Any]] = []
    start = len(messages)
    speakers = []
    while start:
        speaker = _speaker(messages[start - 1]) or _speaker_by_request(messages, start - 1)
        if speaker == "assistant":
            break
        speakers.append(speaker)
        start -= 1
    for message in messages[start:]:
        if (speaker := speakers.pop()) == "user":
            _read_users_message(message, results, others)
        elif speaker == "tool":
            results += _results_in(message)
    if results and not all(each.tool for each in results):
        results = _named(results, messages[:start])
    return results, others


def _speaker_by_request(messages: list[_Message], at: int) -> Speaker:
    """Guess who sent a message whose role is unknown.

    It is a tool if the model has just asked for a tool of that name, as in Langfuse, and otherwise
    the model.
    """
    earlier = reversed(messages[max(at - MAX_PARALLEL_CALLS, 0) : at])
    last = next((each for each in earlier if _speaker(each) == "assistant"), {})
    tools = [_name(request, _TOOL_KEYS) for request in _requests(last, _parts(last))]
    if (role := messages[at].get("role")) and role in tools:
        messages[at] = {**messages[at], "name": role}
        return "tool"
    return "assistant"


def _read_users_message(
    message: _Message, results: list[ToolResult], others: list[tuple[str, Any]]
) -> None:
    texts, attachments = [], []
    for kind, part in _parts(message):
        if kind == "text":
            texts.append(part)
        elif kind == "result":
            results += _result(part)
        elif kind is None and part:
            attachments.append((ATTACHMENT, _without_encoded_data(part, MAX_WRAPPERS)))
    is_relayed = len(texts) > 1 and texts[0].startswith(conventions.RELAYED_BY_ADK)
    if (text := "\n".join(texts)) and not is_relayed:
        others.append((PROMPT if _is_cut_json(text) else USER, text))
    others += attachments


def _results_in(message: _Message) -> list[ToolResult]:
    if parts := [part for kind, part in _parts(message) if kind == "result"]:
        return [each for part in parts for each in _result({**message, "content": None, **part})]
    content = message.get("content")
    if type(content) is dict and content.get("type") == "function":
        return []  # Langfuse lists the definition of each tool as a tool's message
    if content is None:
        content = "\n".join(part for kind, part in _parts(message) if kind == "text") or None
    return _result({**message, "content": content})


def _result(part: dict[str, Any]) -> list[ToolResult]:
    if (value := result_of(_first(part, _RESULT_KEYS))) is None:
        return []
    return [ToolResult(_name(part, _TOOL_KEYS) or "", _name(part, _CALL_KEYS), value)]


def _name(item: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    name = _first(item, keys)
    return name[:256] if type(name) is str else None


def _named(results: list[ToolResult], history: list[_Message]) -> list[ToolResult]:
    """Fill in each result's tool name from the request with the same call id."""
    names = {
        _name(request, _CALL_KEYS): _name(request, _TOOL_KEYS)
        for message in history[-len(results) :]
        for request in _requests(message, _parts(message))
    }
    return [each._replace(tool=each.tool or names.get(each.call) or "") for each in results]


def _requests(message: _Message, parts: list[_Part]) -> list[dict[str, Any]]:
    requests = [part for kind, part in parts if kind == "request"]
    listed = message.get("tool_calls")
    # Where LangChain puts them.
    if not listed and type(extra := message.get("additional_kwargs")) is dict:
        listed = extra.get("tool_calls")
    if not requests and type(listed) is list:
        for each in listed:
            if type(each) is dict:
                function = each.get("function")
                requests.append(each | function if type(function) is dict else each)
    return requests


def _said(message: _Message) -> list[Any]:
    parts = _parts(message)
    if len(parts) == 1 and parts[0][0] == "text" and "tool_calls" not in message:
        return [parts[0][1]] if parts[0][1] else []
    text = "\n".join(part for kind, part in parts if kind == "text")
    calls = [
        {"tool": _name(each, _TOOL_KEYS), "arguments": structured(_first(each, _ARGUMENT_KEYS))}
        for each in _requests(message, parts)
    ]
    attachments = [_without_encoded_data(p, MAX_WRAPPERS) for kind, p in parts if kind is None]
    return [*filter(None, [text, *attachments]), *calls]


def _without_encoded_data(value: Any, depth: int) -> Any:
    """Leave out an image's or a file's bytes. The span itself still holds them."""
    if type(value) is dict and depth:
        return {key: _without_encoded_data(item, depth - 1) for key, item in value.items()}
    is_long = type(value) is str and len(value) > MAX_UNBROKEN_CHARACTERS
    return "…" if is_long and value.isascii() and " " not in value else value
