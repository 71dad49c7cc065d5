"""The API's OpenAPI document, made from the queries' signatures."""

from importlib.metadata import version
from typing import Any

import msgspec

from whowrote.queries.catalogue import ACTIONS, FORM, QUERIES, Problem, Query
from whowrote.queries.parameters import object_schema

Schema = dict[str, Any]

_FAILURES = {
    400: "A parameter cannot be used, or a prefix of an id is ambiguous.",
    401: "The read token is missing or wrong.",
    404: "The ledger holds nothing under that id.",
    503: "The ledger cannot be read.",
    504: "The query ran past its deadline.",
}
_REFUSALS = {
    403: "The admin token is missing or wrong, or the collector has none.",
    409: "Something has changed since it was listed. Nothing was recorded.",
}


def document() -> Schema:
    declared = *QUERIES, *ACTIONS
    (problem, *answers), components = msgspec.json.schema_components(
        [Problem, *(query.result for query in declared)], ref_template="#/components/schemas/{name}"
    )
    failures = {str(status): _response(why, problem) for status, why in _FAILURES.items()}
    refusals = {str(status): _response(why, problem) for status, why in _REFUSALS.items()}
    paths = {}
    for query, answer in zip(declared, answers, strict=True):
        responses = {"200": _response("The answer.", answer), **failures}
        if query in ACTIONS:
            post = _operations(query, responses | refusals)["post"]
            paths[query.path] = {"post": post | {"security": [{"adminToken": []}]}}
        else:
            paths[query.path] = _operations(query, responses)
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "whowrote",
            "version": version("whowrote"),
            "description": "A query takes GET, or POST with a form. An action takes only POST.",
        },
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"readToken": bearer, "adminToken": bearer},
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
