"""A tracer provider is global and set once, so each of these runs in a process of its own."""

import json

import pytest

import whowrote
from tests.support.programs import run_script
from whowrote.errors import UsageError
from whowrote.settings import load_settings

APPLICATION = """
    import json, logging, sys, threading, whowrote
    from opentelemetry import context, trace
    from opentelemetry.sdk.trace import TracerProvider, export, sampling
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    logging.basicConfig(level=logging.DEBUG)
    exporter, store = InMemorySpanExporter(), whowrote.watch({})
    def start(processor=export.SimpleSpanProcessor(exporter), **options):
        provider = TracerProvider(shutdown_on_exit=False, **options)
        provider.add_span_processor(processor)
        trace.set_tracer_provider(provider)
        return trace.get_tracer("app")
    def trace_of(span):
        return format(span.get_span_context().trace_id, "032x")
"""


def test_a_turn_shares_its_trace_with_the_applications_spans():
    program = """
    tracer = start()
    with tracer.start_as_current_span("request") as request:
        with whowrote.turn() as first, whowrote.turn() as second:
            pass
    with whowrote.turn() as own, tracer.start_as_current_span("inner") as inner:
        pass
    assert first.trace_id == second.trace_id == trace_of(request) != own.trace_id == trace_of(inner)
    assert len(exporter.get_finished_spans()) == 5
    print(first.trace_id)
    """
    trace = run_script(APPLICATION + program).stdout.strip()
    with whowrote.open() as ledger:
        assert len(ledger.show(trace).turns) == 2


def test_a_server_that_starts_its_own_trace_still_writes_for_the_callers_turn():
    program = """
    tracer = start()
    def server(body):
        with tracer.start_as_current_span("own root"), whowrote.resume(body["ticket"]):
            store["k"] = "from the server"
    with whowrote.turn() as turn:
        thread = threading.Thread(target=server, args=[{"ticket": turn.handoff()}])
        thread.start(), thread.join()
    print(json.dumps([turn.id, turn.trace_id]))
    """
    expected = json.loads(run_script(APPLICATION + program).stdout)
    with whowrote.open() as ledger:
        (match,) = ledger.blame("from the server").matches
    assert [match.turn, match.trace_id] == expected


def test_a_stalled_span_queue_and_sampling_lose_no_write():
    program = """
    class Stalled(export.SpanExporter):
        def export(self, spans):
            threading.Event().wait()
    queue = export.BatchSpanProcessor(Stalled(), max_queue_size=32, max_export_batch_size=8)
    tracer = start(queue, sampler=getattr(sampling, sys.argv[1]))
    with whowrote.turn() as turn:
        for number in range(50):
            with tracer.start_as_current_span("write"):
                store[str(number)] = number
    print(turn.id)
    """
    for sampler in ("ALWAYS_ON", "ALWAYS_OFF"):
        turn = run_script(APPLICATION + program, sampler).stdout.strip()
        with whowrote.open() as ledger:
            (shown,) = ledger.show(turn).turns
        assert (shown.status, len(shown.writes)) == ("complete", 50)


@pytest.mark.usefixtures("strict")
def test_a_canary_never_appears_in_spans_or_logs():
    program = """
    start()
    canary = "can" + "ary"
    try:
        store[canary] = canary
    except whowrote.UnattributedMutationError as error:
        print(error)
    try:
        with whowrote.turn() as turn:
            turn.source("user", canary)
            store[canary] = canary
            turn.answer(canary, prompt=store[canary])
            raise ValueError(canary)
    except ValueError:
        print(*(span.to_json() for span in exporter.get_finished_spans()))
    """
    done = run_script(APPLICATION + program)
    assert "ValueError" in done.stdout and "was refused" in done.stderr
    assert "canary" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("settings", "pages"),
    [
        ({}, "http://127.0.0.1:4318"),
        ({"endpoint": "https://me:secret@collector.test/v1/logs"}, "https://collector.test"),
        ({"endpoint": "http://a.test", "pages_url": "https://b.test/ww/"}, "https://b.test/ww"),
    ],
)
def test_a_turns_page_is_where_the_settings_say(settings, pages):
    assert load_settings({}, **settings).page_of_turn("abc") == f"{pages}/turns/abc"


def test_a_turns_span_carries_the_address_of_its_page(monkeypatch):
    monkeypatch.setenv("WHOWROTE_PAGES_URL", "https://whowrote.test")
    program = """
    start()
    with whowrote.turn() as turn:
        ticket = turn.handoff()
    with whowrote.resume(ticket):
        pass
    pages = [span.attributes["whowrote.turn.url"] for span in exporter.get_finished_spans()]
    assert pages == 2 * [f"https://whowrote.test/turns/{turn.id}"], pages
    """
    run_script(APPLICATION + program)


@pytest.mark.parametrize(
    "settings",
    [
        {"trace_url": "http://jaeger.test/trace/"},
        {"trace_url": "javascript:alert('{trace_id}')"},
        {"pages_url": "whowrote.test"},
        {"pages_url": "http://[::1"},
    ],
)
def test_a_link_that_could_not_work_is_refused(settings):
    with pytest.raises(UsageError, match=f"WHOWROTE_{next(iter(settings)).upper()} must be"):
        load_settings({}, **settings)
