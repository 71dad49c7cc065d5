"""The options that several commands share."""

import inspect
import os
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from functools import wraps
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(r"(\d+(?:\.\d+)?)([smhdw])").fullmatch
PEOPLE_LIMIT, PROGRAM_LIMIT = 20, 100_000


def parse_age(text: str) -> timedelta:
    with suppress(OverflowError):
        if age := _AGE(text.strip()):
            return timedelta(**{_UNITS[age[2]]: float(age[1])})
    raise typer.BadParameter(f"{text!r} is not an age such as 90m or 7d.")


def parse_time(text: str) -> datetime:
    """Read an ISO 8601 time, local unless it names a zone, or an age such as `90d`."""
    try:
        if _AGE(text.strip()):
            return datetime.now(UTC) - parse_age(text)
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not a time such as 2027-01-02T15:04, or an age such as 90m or 7d."
        ) from None


def parse_end(text: str) -> datetime:
    """Parse the end of a period, written as for `parse_time`.

    The period includes the whole second, minute or day that the text names.
    """
    from whowrote.queries.filters import end_of

    time = parse_time(text)
    with suppress(OverflowError):
        return time if _AGE(text.strip()) else end_of(text, time)
    return time


def time_option(help: str, parser: Callable[[str], datetime] = parse_time) -> object:
    return typer.Option(parser=parser, metavar="TIME", help=help)


def limit_for(limit: int | None, as_json: bool) -> int:
    return limit or (PROGRAM_LIMIT if as_json else PEOPLE_LIMIT)


Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant's turns.")]
User = Annotated[str | None, typer.Option(help="Only this user's turns.")]
Session = Annotated[str | None, typer.Option(help="Only the turns of this session.")]
Store = Annotated[str | None, typer.Option(help="Only the store with this name.")]
Namespace = Annotated[str | None, typer.Option(help="Only this namespace.")]
Since = Annotated[datetime | None, time_option("From this ISO 8601 time, or age such as 2h.")]
Until = Annotated[datetime | None, time_option("Up to this time, or age.", parse_end)]
Limit = Annotated[
    int | None,
    typer.Option(
        min=1, max=10**9, metavar="N", help="List at most so many: 20, or 100,000 with --json."
    ),
]

_FILTERS = {
    "tenant": Tenant,
    "user": User,
    "session": Session,
    "store": Store,
    "since": Since,
    "until": Until,
}


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that narrow a query. It receives their values as `where`."""

    @wraps(command)
    def run(**options: Any) -> None:
        where = {name: options.pop(name) for name in _FILTERS}
        command(where=where, **options)

    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())
    place = list(signature.parameters).index("where")
    parameters[place : place + 1] = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _FILTERS.items()
    ]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


StorePaths = Annotated[
    list[str] | None,
    typer.Option(
        "--store",
        metavar="MODULE:ATTRIBUTE",
        help="A watched store or graph; a function, context manager or app that opens one; or the "
        "URL of a LangGraph Server. Repeatable.",
    ),
]


def open_stores(paths: list[str] | None) -> AbstractContextManager[list[object]]:
    from whowrote.remedy.live.opening import opened_stores

    return opened_stores(paths or ())


JudgePath = Annotated[
    str | None,
    typer.Option(
        "--judge", metavar="MODULE:FUNCTION", help="judge(poison, text) scores possible suspects."
    ),
]


def load_judge(path: str | None) -> Callable[[str, str], float] | None:
    if path is None:
        return None
    sys.path.insert(0, os.getcwd())
    try:
        judge: Callable[[str, str], float] = resolve_name(path)
    except Exception as error:  # the application's own code ran
        raise typer.BadParameter(
            f"{type(error).__name__}: {error}", param_hint="--judge"
        ) from error
    return judge
