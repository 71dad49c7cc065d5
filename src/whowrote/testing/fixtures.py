"""An empty ledger for each test, and checks on what reaches it."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from whowrote import runtime
from whowrote.evidence.events import SdkEvent
from whowrote.queries.api import Ledger
from whowrote.sdk.producer import BranchCounter, LocalProducer


@pytest.fixture
def whowrote_ledger(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Ledger]:
    """An empty ledger that gets this test's evidence, and that of the processes it starts.

    It is strict, so a write with no turn raises at the line that made it.
    """
    monkeypatch.setenv("WHOWROTE_STRICT", "true")
    yield from empty_ledger(tmp_path, monkeypatch)


def empty_ledger(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Ledger]:
    monkeypatch.delenv("WHOWROTE_ENDPOINT", raising=False)
    monkeypatch.delenv("WHOWROTE_LEDGER", raising=False)
    monkeypatch.setenv("WHOWROTE_HOME", str(tmp_path / "whowrote"))
    runtime.init()
    with runtime.open() as ledger:
        yield ledger
    runtime.reset()


def collect_events(monkeypatch: pytest.MonkeyPatch) -> list[SdkEvent]:
    """Return a list that gets every event of this process. Each still goes to the journal."""
    events: list[SdkEvent] = []
    append = LocalProducer.append

    def keep(
        producer: LocalProducer, branch: BranchCounter | None, event: SdkEvent, *rest: bool
    ) -> bool:
        is_kept = append(producer, branch, event, *rest)
        events.append(event)
        return is_kept

    monkeypatch.setattr(LocalProducer, "append", keep)
    return events


def assert_clean(ledger: Ledger) -> None:
    """Fail unless the audit has no findings, every turn is complete, and nothing is missing."""
    __tracebackhide__ = True
    audit = ledger.audit(limit=5)
    faults = [
        f"{finding.rule} in turn {finding.turn}: {finding.message}" for finding in audit.findings
    ]
    faults += (gap.message for gap in audit.gaps)
    faults += (f"{n} turn(s) are {s}." for s, n in audit.turns.items() if n and s != "complete")
    if faults:
        pytest.fail("The audit is not clean:\n  " + "\n  ".join(faults))
