"""The API's OpenAPI document, made from the queries' signatures."""

from importlib.metadata import version
from typing import Any

import msgspec

from whowrote.queries.catalogue import FORM, QUERIES, Problem, Query
from whowrote.queries.parameters import object_schema

Schema = dict[str, Any]

_FAILURES = {
    400: "A parameter cannot be used, or a prefix of an id is ambiguous.",
    401: "The read token is missing or wrong.",
    404: "The ledger holds nothing under that id.",
    503: "The ledger cannot be read.",
    504: "The query ran past its deadline.",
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
    form = object_schema(query.parameters)
    schemas, required = form["properties"], form["required"]
    shared = {
        "summary": query.summary,
        "description": query.help,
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


def _response(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
