"""The API's OpenAPI document, made from the queries' signatures."""

import inspect
from importlib.metadata import version
from typing import Any

import msgspec

from whowrote.queries.catalogue import FORM, QUERIES, Parameter, Problem, Query

Schema = dict[str, Any]

_FAILURES = {
    400: "A parameter cannot be used, or a prefix of an id is ambiguous.",
    401: "The read token is missing or wrong.",
    404: "The ledger holds nothing under that id.",
    503: "The ledger cannot be read.",
    504: "The query ran past its deadline.",
}
_MEANINGS = {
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


def document() -> Schema:
    (problem, *answers), components = msgspec.json.schema_components(
        [Problem, *(query.result for query in QUERIES)], ref_template="#/components/schemas/{name}"
    )
    failures = {str(status): _response(why, problem) for status, why in _FAILURES.items()}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "whowrote",
            "version": version("whowrote"),
            "description": "Read-only. POST takes the same parameters as GET, as a form.",
        },
        "paths": {
            query.path: _operations(query, {"200": _response("The answer.", answer), **failures})
            for query, answer in zip(QUERIES, answers, strict=True)
        },
        "components": {
            "schemas": components,
            "securitySchemes": {"readToken": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"readToken": []}],
    }


def _operations(query: Query, responses: Schema) -> Schema:
    schemas = {name: _schema(name, parameter) for name, parameter in query.parameters.items()}
    required = [name for name, parameter in query.parameters.items() if parameter.is_required]
    form = {
        "type": "object",
        "properties": schemas,
        "required": required,
        "additionalProperties": False,
    }
    shared = {
        "summary": query.summary,
        "description": inspect.getdoc(query.function) or query.summary,
        "responses": responses,
    }
    id = query.name.replace("-", "_")
    return {
        "get": {
            "operationId": id,
            "parameters": [
                {"name": name, "in": "query", "required": name in required, "schema": schema}
                for name, schema in schemas.items()
            ],
            **shared,
        },
        "post": {
            "operationId": f"{id}_by_form",
            "requestBody": {"required": bool(required), "content": {FORM: {"schema": form}}},
            **shared,
        },
    }


def _schema(name: str, parameter: Parameter) -> Schema:
    schema = msgspec.json.schema(parameter.type)
    schema = schema.get("anyOf", [schema])[0]  # None is spelt by leaving the parameter out
    if not parameter.is_required and parameter.default is not None:
        schema["default"] = parameter.default
    return {**schema, "description": _MEANINGS[name]}


def _response(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
