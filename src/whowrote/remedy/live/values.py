"""Turns the ledger's JSON back into the Python value that a record held."""

import base64
import dataclasses
from collections.abc import Iterable
from typing import Any

import msgspec

from whowrote.evidence.content import Capture, canonical
from whowrote.queries.undo_results import Value
from whowrote.sdk.access import MISSING


def rebuild(value: Value, models: Iterable[object]) -> Any:
    """Return the value, or `MISSING` if that cannot be done faithfully.

    Types come only from `models`, which are live values: the ledger never names code to run.
    """
    if value.form != "object":
        return base64.b64decode(value.value) if value.form == "bytes" else value.value
    for model in models:
        try:
            rebuilt = _like(model, value.value)
        except Exception:  # the type's own validation ran, and may have raised anything
            continue
        content = Capture()(rebuilt)
        if content.form == "object" and content.json == canonical(value.value).decode():
            return rebuilt
    return MISSING


def is_self_describing(value: object) -> bool:
    """Say whether a value has named fields, and so can be a model for rebuilding other records."""
    is_struct = dataclasses.is_dataclass(value) or isinstance(value, msgspec.Struct)
    return is_struct or hasattr(value, "model_validate_json")


def _like(model: Any, data: Any) -> Any:
    if model is None or data is None or type(model) in (str, int, float, bool):
        return data
    if type(model) is dict:
        if not all(type(key) is str for key in model):
            (kind,) = {type(key) for key in model}
            data = {msgspec.convert(key, kind, strict=False): item for key, item in data.items()}
        return {key: _like(model.get(key), item) for key, item in data.items()}
    if type(model) in (list, tuple):
        fitted = model if len(model) == len(data) else [model[0] if model else None] * len(data)
        return type(model)(map(_like, fitted, data))
    if hasattr(model, "model_validate_json"):
        return type(model).model_validate_json(canonical(data))
    return msgspec.json.decode(canonical(data), type=type(model))
