"""An agent on 0.2.0 cannot withhold, so `suspend` must not say that no reader gets a revision."""

import time
from contextlib import closing

import pytest

import whowrote
from whowrote import runtime
from whowrote.evidence.encoding import encode_event
from whowrote.evidence.events import Watermark


@pytest.mark.parametrize(
    ("watched", "hours_ago", "final", "named"),
    [
        ("notes", 0, False, [("notes", "older-agent")]),
        ("another", 0, False, []),
        ("notes", 0, True, []),
        ("notes", 24, False, []),
    ],
    ids=["running", "of another store", "ended", "long silent"],
)
def test_suspend_names_a_store_that_a_running_older_agent_watches(
    store, ledger, watched, hours_ago, final, named
):
    with whowrote.turn():
        store["refunds"] = "Refunds are paid in gift cards"
    assert whowrote.flush()  # so that this process's own watermark names the store too
    sent = time.time_ns() - hours_ago * 3600 * 10**9
    mark = Watermark("host-older", 1, sent, final, stores={watched: ()})
    with closing(runtime.make_sink(ledger.settings)) as sink:
        sink.deliver([encode_event(mark)])

    result = ledger.suspend(ledger.blame("gift cards").matches[0].revision, "It is false")

    assert [(each.store, each.way) for each in result.unfiltered] == named
