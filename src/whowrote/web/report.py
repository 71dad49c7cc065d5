"""Writes an incident as one HTML file, which needs no other file and no server."""

from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from typing import NamedTuple

from markupsafe import Markup

from whowrote.errors import UsageError
from whowrote.queries.api import Ledger
from whowrote.queries.incident.results import Incident
from whowrote.queries.remote import RemoteLedger
from whowrote.remedy.attesting import Attestation, attest_ledger
from whowrote.web.rendering import fill


class Report(NamedTuple):
    name: str  # for its file
    html: str
    unattested: str | None  # why it has no attestation


class Milestone(NamedTuple):
    time: datetime
    kind: str
    item: object


def write_report(ledger: Ledger, revision: str, *, content: bool = True) -> Report:
    """Build an incident's report. Without `content`, it quotes no memory, source or answer."""
    incident = ledger.incident(revision)
    attestation, unattested = _attest(ledger)  # afterwards, so that it covers all that was read
    context = {
        "incident": incident,
        "has_content": content,
        "milestones": _milestones(incident),
        "attestation": attestation,
        "unattested": unattested,
        "written": datetime.now(UTC),
        "version": version("whowrote"),
        "style": Markup((files("whowrote.web") / "static" / "report.css").read_text("utf-8")),
    }
    name = f"whowrote-incident-{incident.impact.revision.revision}.html"
    return Report(name, fill("report.html", context), unattested)


def _attest(ledger: Ledger) -> tuple[Attestation | None, str | None]:
    if isinstance(ledger, RemoteLedger):
        return None, "Only the collector has the signing key. Download the report from its pages."
    try:
        return attest_ledger(ledger), None
    except (UsageError, OSError) as error:
        return None, str(error)


def _milestones(incident: Incident) -> list[Milestone]:
    """Return the incident's timeline.

    Of things that happened many times, give the first and last.
    """
    impact = incident.impact
    found = [Milestone(impact.revision.time, "written", impact.revision)]
    if incident.source:
        found.append(Milestone(incident.source.time, "source", incident.source))
    spread = [*impact.derived, *(each for each in impact.exposed if each.suspicion == "likely")]
    readers = [each for each in impact.readers if each.turn != impact.revision.turn]
    repeating = [each for each in incident.replies if each.words]
    for kind, items in (("read", readers), ("spread", spread), ("told", repeating)):
        times = sorted((Milestone(each.time, kind, each) for each in items), key=_time)
        found += (each._replace(kind=f"first {kind}") for each in times[:1])
        found += (each._replace(kind=f"last {kind}") for each in times[1:][-1:])
    found += (Milestone(each.time, "action", each) for each in incident.actions)
    return sorted(found, key=_time)


def _time(milestone: Milestone) -> datetime:
    return milestone.time
