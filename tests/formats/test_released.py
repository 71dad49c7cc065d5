"""A ledger and a journal from every released format still open, whole."""

import json
import shutil
from pathlib import Path

import pytest

import whowrote
from tests.formats.answers import ask
from tests.support.collector import Collector
from tests.support.faults import ledger_of
from whowrote.otlp.wire import PROTOBUF

RELEASED = sorted(folder.name for folder in Path(__file__).parent.glob("[0-9]*"))


def as_far_as(expected, actual):
    """Leave out the fields that later releases have added."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: as_far_as(expected[key], actual[key]) for key in actual if key in expected}
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return list(map(as_far_as, expected, actual))
    return actual


@pytest.mark.parametrize("skew", ["0.25", "0.2"], ids=["as stored", "judged again"])
@pytest.mark.parametrize("version", RELEASED)
def test_a_released_format_gives_the_answers_that_it_gave(version, skew, tmp_path, monkeypatch):
    released = Path(__file__).with_name(str(version))
    expected = json.loads((released / "answers.json").read_text())
    shutil.copytree(released / "home", tmp_path / "home")
    monkeypatch.setenv("WHOWROTE_SKEW", skew)
    with whowrote.open() as ledger:
        assert as_far_as(expected, ask(ledger)) == expected
    assert expected["blame"]["the journal"] and not any((tmp_path / "home/journal").iterdir())


@pytest.mark.parametrize("version", RELEASED[1:])
def test_an_attestation_of_a_released_format_still_holds(version, tmp_path):
    released = Path(__file__).with_name(version)
    shutil.copytree(released / "home", tmp_path / "home")
    result = whowrote.verify((released / "attestation.txt").read_text())
    assert result.verified and "erase" in [rewrite.cause for rewrite in result.rewrites]


def test_a_collector_takes_what_an_agent_on_0_2_0_sent(tmp_path):
    """The file is that agent's requests, joined into one."""
    body = Path(__file__).with_name("sent-by-0.2.0.pb").read_bytes()
    with Collector(tmp_path / "collector") as collector:
        reply = collector.request("POST", "/v1/logs", body, headers={"Content-Type": PROTOBUF})
    assert (reply.status, reply.body) == (200, b"")
    with ledger_of(collector) as ledger:
        audit = ledger.audit()
        assert (audit.turns["complete"], audit.account.stored, audit.findings) == (7, 49, [])
        assert audit.exhaustive and ledger.blame("an older agent").matches[0].user == "u4"
