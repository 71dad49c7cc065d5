"""The body of an alert. Slack shows its `text`, and a program can read the rest.

It holds ids, links and whowrote's own wording. It holds nothing that an agent or an attacker chose:
no value, no key, and no name of a user or a source.
"""

from collections.abc import Sequence

import msgspec

from whowrote.ledger.guard.risks import RiskRow
from whowrote.queries.guard.suspects import origin_of
from whowrote.queries.presenting.display import SHORT_ID, count
from whowrote.queries.results import Finding, moment
from whowrote.rules.findings import FIXES
from whowrote.rules.risk import RiskName

_REASONS: dict[RiskName, str] = {
    "relapse": "repeats an undone poison",
    "flagged": "was flagged by a screen",
    "replaced-identifier": "replaced an account, address or link",
    "untrusted": "came from an untrusted source",
    "spreading": "is spreading",
    "shared": "is read by other users",
    "identifier": "names an account, address or link",
}


def body_of(findings: Sequence[Finding], suspects: Sequence[RiskRow], pages: str) -> bytes:
    """Return the body of an alert. `pages` is the address of the collector's pages."""
    lines, listed = list[str](), []
    for row in suspects:
        url, reasons = (
            f"{pages}/incidents/{origin_of(row)}",
            [name for name, _ in row.risk.reasons()],
        )
        link = _link(url, row.revision[:SHORT_ID])
        lines.append(
            f"Suspect memory {link}: it {'; it '.join(map(_REASONS.__getitem__, reasons))}."
        )
        ids = {"revision": row.revision, "origin": origin_of(row), "trace_id": row.trace}
        risk = {"score": row.score, "reasons": reasons}
        listed.append({**ids, **risk, "time": moment(row.time), "url": url})
    for rule, fix in FIXES.items():
        if own := [each for each in findings if each.rule == rule]:
            url = _page_of(own[0], pages) if len(own) == 1 else f"{pages}/findings?rule={rule}"
            lines.append(f"{_link(url, count(len(own), f'new {rule} finding'))}. {_escaped(fix)}")
    fields = "finding", "rule", "turn", "trace_id", "time"
    found = [{n: getattr(f, n) for n in fields} | {"url": _page_of(f, pages)} for f in findings]
    text = "\n".join(["*whowrote*", *lines])
    return msgspec.json.encode({"text": text, "suspects": listed, "findings": found})


def _page_of(finding: Finding, pages: str) -> str:
    if finding.turn:
        return f"{pages}/turns/{finding.turn}"
    return f"{pages}/findings?rule={finding.rule}"


def _link(url: str, label: str) -> str:
    return f"<{_escaped(url)}|{label}>"


def _escaped(text: str) -> str:
    """Escape text for Slack, which needs only these three characters escaped."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
