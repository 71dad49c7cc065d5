"""An agent that keeps its own ledger neither waits for it, nor grows with its traces."""

import importlib.util
from pathlib import Path

import pytest

import whowrote
from tests.support.programs import run_script
from whowrote.ledger.opening import connect
from whowrote.settings import load_settings

MEASURED = """
    import os, sys, time, whowrote
    from opentelemetry.sdk.trace import TracerProvider
    from whowrote.ledger.opening import connect
    from whowrote.ledger.intake import backlog
    from whowrote.settings import load_settings

    notes = whowrote.memory("notes")  # a store that keeps nothing, so only whowrote can grow

    def write():
        with notes.write("", os.urandom(8).hex(), os.urandom(100_000).hex()):
            pass

    def one_long_turn(writes):
        with whowrote.turn():
            for _ in range(writes):
                write()

    def many_turns_in_one_span(writes):
        with TracerProvider().get_tracer("app").start_as_current_span("worker"):
            for _ in range(writes):
                with whowrote.turn():
                    write()

    globals()[sys.argv[1]](400)
    assert whowrote.flush(100)
    database = connect(load_settings().ledger_url)
    while backlog(database) > 1:  # a watermark may come at any time
        time.sleep(0.1)
    print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
UNDER_GEVENT = """
    from gevent import monkey
    monkey.patch_all()
    import time, whowrote
    from whowrote.ledger import sink

    thread_id, append, threads = monkey.get_original("_thread", "get_ident"), sink.append, set()
    sink.append = lambda *given: (threads.add(thread_id()), append(*given))
    notes = whowrote.watch({})
    for number in range(40):
        with whowrote.turn():
            notes[str(number)] = "served"
        time.sleep(0.02)
    assert whowrote.flush() and thread_id() not in threads
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads Linux's accounts")
@pytest.mark.parametrize("shape", ["one_long_turn", "many_turns_in_one_span"])
def test_an_agents_memory_stays_flat_and_the_next_query_judges_its_trace(shape):
    peak_kib = int(run_script(MEASURED, shape).stdout)
    assert peak_kib < 130_000  # its evidence is 80 MB, and judging that whole takes far more
    with whowrote.open() as ledger:
        audit = ledger.audit()
    assert audit.exhaustive and audit.turns["complete"] in (1, 400)


@pytest.mark.skipif(not importlib.util.find_spec("gevent"), reason="gevent is not installed")
def test_under_gevent_an_agent_serves_and_exits_while_the_ledger_is_locked():
    database = connect(load_settings().ledger_url)
    with database.write():
        assert run_script(UNDER_GEVENT).stderr == ""
    database.close()
    with whowrote.open() as ledger:
        assert len(ledger.blame("served").matches) == 40
