"""Checks the set-up, and compares live stores with the ledger."""

import ast
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Literal

from msgspec import Struct

from whowrote import integrations, runtime
from whowrote.errors import WhowroteError
from whowrote.ledger.intake import backlog
from whowrote.queries.api import Ledger
from whowrote.queries.presenting.display import count
from whowrote.remedy.doctor.drift import Drift, drift
from whowrote.remedy.live.steps import Progress, unseen
from whowrote.remedy.live.stores import Stores
from whowrote.sdk import journal_files as files
from whowrote.sdk.process import process
from whowrote.sdk.startup import HOME_FIX, why_unwritable
from whowrote.settings import Settings, load_settings

BACKLOG_EVENTS = 100_000  # past this, something is not keeping up


class Check(Struct):
    name: str
    status: Literal["ok", "warning", "problem"]
    message: str


class Checkup(Struct):
    healthy: bool  # no check found a problem
    checks: list[Check]
    drift: list[Drift]


def doctor(*stores: object, progress: Progress = unseen) -> Checkup:
    """Check the journal, the ledger or collector, and framework versions. Compare any `stores`."""
    reached = Stores(stores)
    settings = process.started.settings if process.started else load_settings()
    checks, differences = list(_home(settings)), list[Drift]()
    if settings.endpoint:
        checks.append(_collector(settings))
    try:
        with runtime.open() as ledger:
            checks += _ledger(ledger, settings)
            for name in reached.by_name:
                compared, found = drift(ledger, reached, name, progress)
                differences += found
                checks.append(_store(name, compared, found))
    except WhowroteError as error:
        checks.append(Check("ledger", "problem", str(error)))
    checks += _journals(settings)  # after the ledger has taken in what it could
    checks += _versions()
    return Checkup(all(check.status != "problem" for check in checks), checks, differences)


def _store(name: str, compared: int, found: list[Drift]) -> Check:
    """Summarise one store's comparison.

    A record that the ledger has never seen is only a warning, as it may be older than the install.
    """
    unknown = sum(each.revision is None for each in found)
    differing = len(found) - unknown
    message = f"{count(compared, 'record')} compared; {differing:,} differed from the ledger"
    message += f", and it has never seen {unknown:,}." if unknown else "."
    return Check(
        f"store {name}", "problem" if differing else "warning" if unknown else "ok", message
    )


def _home(settings: Settings) -> Iterator[Check]:
    home = Path(settings.home)
    nearest = next(path for path in (home, *home.parents) if os.path.exists(path))
    if cause := why_unwritable(settings):
        yield Check("home", "problem", f"The journal cannot be written: {cause}. {HOME_FIX}")
    elif (free := shutil.disk_usage(nearest).free) < settings.journal_limit:
        message = f"The disk of {home} has {free >> 20:,} MB free: less than one full journal."
        yield Check("home", "warning", message)
    elif home.exists() and home.stat().st_mode & 0o077:
        yield Check("home", "warning", f"Other users can open {home}. Run chmod 700 on it.")
    else:
        yield Check("home", "ok", f"{home} can be written.")
    if not settings.content and not settings.digest_key:
        yield Check("settings", "problem", "WHOWROTE_CONTENT=false needs WHOWROTE_DIGEST_KEY.")
    if settings.strict is False:
        message = "WHOWROTE_STRICT is off: a job that has lost its ticket can still write."
        yield Check("settings", "warning", message)


def _collector(settings: Settings) -> Check:
    try:
        with closing(runtime.make_sink(settings)) as sink:
            sink.deliver([])
    except WhowroteError as error:
        return Check("collector", "problem", str(error))
    return Check("collector", "ok", "It accepts evidence from here.")


def _ledger(ledger: Ledger, settings: Settings) -> Iterator[Check]:
    if not settings.endpoint:
        waiting = backlog(ledger.database)
        message = f"It had {count(waiting, 'stored event')} still to judge."
        yield Check("backlog", "warning" if waiting > BACKLOG_EVENTS else "ok", message)
    audit = ledger.audit(limit=1)
    place = "The collector's ledger" if settings.endpoint else ledger.database.name
    yield Check("ledger", "ok", f"{place} holds {count(sum(audit.turns.values()), 'turn')}.")
    if audit.rules or audit.gaps:
        findings, gaps = count(sum(audit.rules.values()), "finding"), count(len(audit.gaps), "gap")
        yield Check("audit", "warning", f"{findings} and {gaps}. See `whowrote audit`.")


def _journals(settings: Settings) -> Iterator[Check]:
    events, sizes = 0, dict[Path, int]()
    for segment in settings.journals.glob(f"*/{files.SEGMENTS}"):
        with suppress(FileNotFoundError):  # it was shipped just now
            data = segment.read_bytes()
            events += data.count(b"\n")
            sizes[segment.parent] = sizes.get(segment.parent, 0) + len(data.strip(b"\0"))
    if 2 * max(sizes.values(), default=0) > settings.journal_limit:
        message = "A journal is over half full. When it is full, evidence is lost."
        yield Check("journal", "problem", message)
    else:
        status: Literal["ok", "warning"] = "warning" if events > BACKLOG_EVENTS else "ok"
        yield Check("journal", status, f"It has {count(events, 'event')} still to ship.")
    if refused := list(settings.journals.glob("refused-*.jsonl")):
        message = (
            f"{len(refused):,} batch(es) were refused, and are set aside in {settings.journals}."
        )
        yield Check("journal", "problem", message)


def tested_versions() -> dict[str, str]:
    """Read each adapter's `TESTED` from its source: importing it would start its framework."""
    folder, tested = Path(integrations.__file__).parent, dict[str, str]()
    for path in sorted([*folder.glob("*.py"), *folder.glob("*/__init__.py")]):
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "TESTED":
                tested |= ast.literal_eval(statement.value)
    return tested


def _versions() -> Iterator[Check]:
    for name, tested in sorted(tested_versions().items()):
        with suppress(metadata.PackageNotFoundError):
            if (installed := metadata.version(name)) == tested:
                yield Check(name, "ok", f"{installed} is the tested version.")
            else:
                yield Check(name, "warning", f"{installed} is installed; {tested} was tested.")
