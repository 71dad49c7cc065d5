"""A pytest fixture for your own agent. Enable it with `pytest_plugins = ["whowrote.testing"]`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from whowrote import runtime
from whowrote.queries.api import Ledger


@pytest.fixture
def whowrote_ledger(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Ledger]:
    """An empty ledger that gets this test's evidence, and that of the processes it starts."""
    monkeypatch.delenv("WHOWROTE_ENDPOINT", raising=False)
    monkeypatch.delenv("WHOWROTE_LEDGER", raising=False)
    monkeypatch.setenv("WHOWROTE_HOME", str(tmp_path / "whowrote"))
    runtime.init()
    with runtime.open() as ledger:
        yield ledger
    runtime.reset()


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
