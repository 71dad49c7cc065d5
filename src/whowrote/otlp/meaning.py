"""Fills a span with the reads, writes, sources, answers and verdicts that its facts amount to."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from whowrote.evidence import source_names
from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import MAX_COUNT, MAX_TIME, escape_surrogates
from whowrote.evidence.events import (
    Change,
    Content,
    Counters,
    Extent,
    ForeignSpan,
    Identity,
    Seen,
    State,
)
from whowrote.otlp import chats, conventions
from whowrote.otlp.conventions import Role
from whowrote.otlp.facts import Facts, FlattenedList
from whowrote.otlp.from_json import structured
from whowrote.otlp.wire import MalformedError

MAX_NAME_LENGTH = 1024

_Record = tuple[str | None, Content | None, str | None]  # key, content, version
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+").findall
_BEYOND_SESSION = frozenset(conventions.IDENTITY) - {"session"}
_SAID = frozenset(("prompt", "reply", "transcript", "input", "output"))
_SELECTORS = frozenset(("key", "records", "content", "count", "query"))
_RESERVED_NAMES = source_names.USER, source_names.PROMPT, source_names.INPUT
_RARE = frozenset((*conventions.COUNTERS, "captured_at", "exported_at", "evaluations"))


def interpret(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    """Fill in a span from its facts. Raise `MalformedError` if a count or time is out of range."""
    if "error" in facts:
        span.error = (_text(facts["error"]) or span.error or "")[:MAX_NAME_LENGTH] or None
    if not _BEYOND_SESSION.isdisjoint(facts):
        span.identity = _identity(facts)
        span.hashed_user = "hashed_user" in facts and name_in(facts, "user") is None
    elif "session" in facts:
        span.identity = Identity(None, None, name_in(facts, "session"))
    if role in _BY_ROLE:
        _BY_ROLE[role](span, role, facts, capture)
    if "namespace_version" in facts and role in ("inference", "agent", "other"):
        span.store = name_in(facts, "store") or ""
        span.seen = (Seen(_namespace(facts), version=name_in(facts, "namespace_version")),)
    if not _RARE.isdisjoint(facts):
        span.captured_at = _whole(facts, "captured_at", MAX_TIME)
        span.exported_at = _whole(facts, "exported_at", MAX_TIME)
        span.counters = _counters(facts)
        for row in facts.get("evaluations", ()):
            span.verdicts += (_verdict(row.get("name"), row.get("label"), span),)


def _text(value: object) -> str | None:
    if value is None or (type(value) is str and value.isascii()):
        return value or None
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # JavaScript has no integers
    return escape_surrogates(str(value))


def name_in(facts: Facts, fact: str) -> str | None:
    """Return a fact that is a name. Its length is limited, as it may be copied to each record."""
    if (name := facts.get(fact)) is None:
        return None
    if type(name) is not str:
        name = _text(name)
    if name and len(name) > MAX_NAME_LENGTH:
        attribute = conventions.FACTS[fact][0]
        raise MalformedError(f"its {attribute} is longer than {MAX_NAME_LENGTH} characters")
    return name or None


def _number(facts: Facts, fact: str, limit: int) -> int | float | None:
    if (value := facts.get(fact)) is None or (type(value) is int and 0 <= value <= limit):
        return value
    try:
        number = (int if value.isdecimal() else float)(value) if type(value) is str else value
        if 0 <= number <= limit:
            return +number  # a flag counts as one
    except (ValueError, TypeError):
        pass
    raise MalformedError(f"its {conventions.FACTS[fact][0]} is not a number from 0 to {limit}")


def _whole(facts: Facts, fact: str, limit: int = MAX_COUNT) -> int | None:
    if (number := _number(facts, fact, limit)) is None:
        return None
    if number % 1:
        raise MalformedError(f"its {conventions.FACTS[fact][0]} is not a whole number")
    return int(number)


def _identity(facts: Facts) -> Identity:
    tenant, user, session, credential = (name_in(facts, f) for f in conventions.IDENTITY[:4])
    user = user or name_in(facts, "hashed_user")
    return Identity(tenant, user, session, credential, _whole(facts, "generation"))


def _counters(facts: Facts) -> Counters | None:
    given: dict[str, Any] = {
        fact: (_number if fact.endswith("_ms") else _whole)(facts, fact, MAX_COUNT)
        for fact in conventions.COUNTERS
        if fact in facts
    }
    return Counters(**given) if given else None


def _rows(value: Any) -> list[Any]:
    rows = structured(value)
    if not isinstance(rows, list):
        return [rows]
    return rows if rows and type(rows[0]) is dict else [structured(row) for row in rows]


def _namespace(facts: Facts) -> str:
    return name_in(facts, "namespace") or ""


def _records(facts: Facts, capture: Capture) -> list[_Record]:
    """Return the key, value and version of each record that a memory operation touched.

    One entry with no key stands for all the records that the span does not list.
    """
    key, version = _text(facts.get("key")), _text(facts.get("version"))
    content = capture(facts["content"]) if "content" in facts else None
    records: list[_Record] = []
    if "records" in facts:
        for row in _rows(facts["records"]):
            row = row if type(row) is dict else {}
            has_value = row.get("content") not in (None, conventions.REDACTED)
            value = capture(row["content"]) if has_value else None
            records.append((_text(row.get("id")), value, _text(row.get("version"))))
    if len(records) == 1 and key is not None and records[0][0] in (None, key):
        records = [(key, records[0][1] or content, records[0][2] or version)]
    elif not records and (key is not None or content is not None):
        records = [(key, content, version)]
    count = _whole(facts, "count")
    is_unstated = count is None and not records and "records" not in facts
    if is_unstated or (count or 0) > len(records):
        records.append((None, None, None))
    return records


def _read(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    span.store, namespace = name_in(facts, "store") or "", _namespace(facts)
    if span.error:
        return
    records = _records(facts, capture)
    token = name_in(facts, "namespace_version")
    # The namespace's token is better evidence than a bare id, and worse than a value.
    seen = [
        Seen(namespace, key, content, version)
        for key, content, version in records
        if key is not None and (content or version or token is None)
    ]
    if len(seen) < len(records) or (token and not records):
        seen.append(Seen(namespace, version=token))
    span.seen = tuple(seen)


def _changes(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> tuple[Change, ...]:
    span.store, namespace = name_in(facts, "store") or "", _namespace(facts)
    records = _records(facts, capture)
    state: State = "committed" if records else "no-effect"
    if span.error:
        is_refusal = span.error.rpartition(".")[2].lower() in conventions.REFUSALS
        state = "aborted" if is_refusal else "in-doubt"
    token = name_in(facts, "namespace_version")
    return tuple(
        Change(
            namespace,
            key,
            "delete" if role == "delete" else "put",
            None if role == "delete" else content,
            token or version,
            token is not None,
            state,
        )
        for key, content, version in records or [(None, None, None)]
    )


def _write(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    span.changes = _changes(span, role, facts, capture)


def _delete(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    """Fill in a span's deletions. One that selects no records clears its namespace or store."""
    span.changes = _changes(span, "delete", facts, capture)
    # A dropped attribute may have been the very one that named a record or a namespace.
    if not span.dropped and (role == "clear" or _SELECTORS.isdisjoint(facts)):
        state: State = span.changes[0].state if span.error else "committed"
        extent: Extent = "namespace" if "namespace" in facts else "store"
        span.changes = (replace(span.changes[0], key=None, state=state, clears=extent),)


@lru_cache(maxsize=256)
def _memory_role(tool: str) -> Role | None:
    # An MCP client puts its server's name first: `mem0.add_memory`, `mcp__mem0__add_memory`.
    return conventions.MEMORY_TOOLS.get(tool.rpartition("__")[2].rpartition(".")[2].lower())


def _source_name(name: str) -> str:
    """Keep a tool or a retriever from taking a name that the rules give a meaning to."""
    name = _text(name) or "tool"
    return f"{name} (tool)" if name in _RESERVED_NAMES else name


def _tool(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    name = (_text(facts.get("tool")) or span.name)[:MAX_NAME_LENGTH]
    if name == conventions.MERGED_TOOLS:
        return
    span.actor, span.calls = "tool", (_text(facts.get("call")) or name,)
    role = _memory_role(name) or role
    if role == "tool" and ("key" in facts or "records" in facts or "namespace_version" in facts):
        verbs = (conventions.TOOL_VERBS.get(word.lower()) for word in _WORDS(name))
        role = next(filter(None, verbs), "put")
    if role == "read":
        _read(span, role, facts, capture)
    elif role != "tool":
        claims = _changes(span, role, facts, capture)
        span.claims = tuple(claim for claim in claims if claim.state == "committed")
    else:
        result = chats.result_of(facts.get("result", facts.get("output")))
        content = Content(absent="withheld") if result is None else capture(result)
        span.sources = ((_source_name(name), content),)


def _retrieval(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    origin = _source_name(name_in(facts, "origin") or span.name[:MAX_NAME_LENGTH])
    if "documents" in facts:
        rows = _rows(facts["documents"])
    else:
        rows = [{"content": facts.get("document", structured(facts.get("output")))}]
    sources = []
    for row in rows:
        name, value = (row.get("id"), row.get("content")) if type(row) is dict else (None, row)
        content = Content(absent="withheld") if value is None else capture(value)
        sources.append((origin if name is None else f"{origin}: {_text(name)}", content))
    span.sources += tuple(sources)


def _model_call(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    span.actor = "inference"
    prompt, reply = facts.get("prompt"), facts.get("reply")
    if prompt is None and "exchange" in facts:
        prompt, reply = chats.split_exchange(facts["exchange"])
    if prompt is None:
        prompt = facts.get("input")
    # If attributes were dropped, the last message that is left may be an old one.
    if prompt is not None and not (span.dropped and type(prompt) is FlattenedList):
        _take_in(span, chats.inputs_of_call(prompt), capture)
    reply = chats.reply_of(facts.get("output") if reply is None else reply, facts.get("requests"))
    if reply is not None:
        span.answer = capture(reply)
    elif not span.error:
        span.answer = Content(absent="withheld")


def _agent(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    """Fill in an agent's input and output. An unknown format is kept only for a root span."""
    if _SAID.isdisjoint(facts) or conventions.GRAPH_STEP in str(facts.get("metadata")):
        return
    span.actor, is_root = "agent", span.remote or not span.parent
    prompt = facts.get("prompt")
    # On a chain, OpenInference lists the conversation's first message as if it were the prompt.
    if prompt is not None and (
        type(prompt) is not FlattenedList or not (span.dropped or "input" in facts)
    ):
        _take_in(span, chats.inputs_of_call(prompt), capture)
    elif "transcript" in facts:
        _take_in(span, chats.inputs_of_run(facts["transcript"], facts.get("first_new")), capture)
    elif "input" in facts:
        _take_in(span, chats.inputs_of_agent(facts["input"], keep_unknown=is_root), capture)
    if "reply" in facts:
        reply = chats.reply_of(facts["reply"])
    else:
        reply = chats.reply_of_agent(facts.get("output"), keep_unknown=is_root)
    if reply is not None:
        span.answer = capture(reply)


def _take_in(span: ForeignSpan, inputs: chats.Inputs, capture: Capture) -> None:
    results, others = inputs
    if results:
        results = [each for each in results if _memory_role(each.tool) is None]
        span.calls = tuple(_text(each.call) or "" for each in results)
        others = [*((_source_name(each.tool), each.value) for each in results), *others]
    span.sources += tuple([(name, capture(value)) for name, value in others])


def _verdict(
    name: object, label: object, span: ForeignSpan, meanings: dict[str, bool] = conventions.LABELS
) -> tuple[str, bool | None]:
    return _text(name) or span.name, meanings.get(str(label).lower())


def _guardrail(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    decision = facts.get("decision")
    span.verdicts = (_verdict(facts.get("guardrail"), decision, span, conventions.DECISIONS),)


def _evaluation(span: ForeignSpan, role: Role, facts: Facts, capture: Capture) -> None:
    if "evaluations" not in facts:
        span.verdicts = (_verdict(facts.get("evaluation"), facts.get("label"), span),)


_BY_ROLE: dict[Role, Callable[[ForeignSpan, Role, Facts, Capture], None]] = {
    "read": _read,
    "put": _write,
    "delete": _delete,
    "clear": _delete,
    "tool": _tool,
    "retrieval": _retrieval,
    "inference": _model_call,
    "agent": _agent,
    "guardrail": _guardrail,
    "evaluation": _evaluation,
}
