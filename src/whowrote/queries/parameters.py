"""The parameters of the queries: their types, their meanings and their JSON Schema."""

import inspect
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any, NamedTuple, get_type_hints

import msgspec
from msgspec import Meta

from whowrote.queries.api import MAX_LIMIT

_MEANINGS = {
    "findings": "The id of a finding or a gap. Repeatable.",
    "revisions": "A revision's id, or a unique prefix of one. Repeatable.",
    "reason": "Why. It is kept in the log.",
    "operator": "The name of the person who is deciding.",
    "records": "The id of a record. Repeatable.",
    "query": "Text in a memory, source or answer; an id; or the name of a record, tool or session.",
    "text": "A complaint, or a pasted answer.",
    "lines": "Take the query for one record, and give the author of its every statement.",
    "fold": "Leave out revisions that only kept the text from the one before.",
    "revision": "A revision's id, or a unique prefix of one.",
    "id": "A turn's, trace's or revision's id, or a unique prefix of one.",
    "key": "A record's key, or the id of one of its revisions.",
    "namespace": "Only this namespace.",
    "at": "Give the state at this time.",
    "rule": "Only this rule's findings.",
    "status": "Only turns with this status.",
    "after": "The `after` of the page before.",
    "acknowledged": "List the findings that people have accepted instead.",
    "statements": "Give the author of each statement too. Without them, the answer is quicker.",
    "incomplete": "Also turns that are not proved complete.",
    "source": "Also all that was written after a source that holds this text.",
    "include": "Also these revisions or turns.",
    "exclude": "Dismiss these suspects, or spare these derived revisions or turns.",
    "likely": "Also take out the likely suspects.",
    "dismiss_possible": "Dismiss every suspect that is possible now.",
    "roots": "The roots of an earlier plan, to make it again.",
    "judged": "What a judge made of some suspects, each as ID=SCORE with a score from 0 to 1.",
    "limit": "List, or walk, at most so many.",
    "tenant": "Only this tenant's turns.",
    "session": "Only the turns of this session.",
    "user": "Only this user's turns.",
    "store": "Only the store with this name.",
    "since": "From this time.",
    "until": "Up to this time.",
}
# A time with no zone would mean one thing to the client, and another to the server.
_STRICTER: dict[object, object] = {
    int: Annotated[int, Meta(ge=1, le=MAX_LIMIT)],
    datetime | None: Annotated[datetime, Meta(tz=True)] | None,
}


class Parameter(NamedTuple):
    type: Any
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty


def parameters_of(callable: Callable[..., Any]) -> dict[str, Parameter]:
    hints = get_type_hints(callable)
    return {
        name: Parameter(_STRICTER.get(hints[name], hints[name]), parameter.default)
        for name, parameter in inspect.signature(callable).parameters.items()
    }


def object_schema(parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: _schema(name, parameter) for name, parameter in parameters.items()},
        "required": [name for name, parameter in parameters.items() if parameter.is_required],
        "additionalProperties": False,
    }


def _schema(name: str, parameter: Parameter) -> dict[str, Any]:
    schema = msgspec.json.schema(parameter.type)
    schema = schema.get("anyOf", [schema])[0]  # None is spelt by leaving the parameter out
    if not parameter.is_required and parameter.default is not None:
        schema["default"] = parameter.default
    return {**schema, "description": _MEANINGS[name]}
