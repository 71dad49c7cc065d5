import gzip
import io
import json
import re
import runpy
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import whowrote
from tests.support.collector import WHOWROTE, environment
from tests.support.programs import whowrote_cli
from tests.support.spans import as_json, log, operation, records, request, span
from whowrote.collector import import_summary
from whowrote.collector.importing import Importer
from whowrote.errors import UsageError
from whowrote.settings import load_settings

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT.parent / "shared/samples/otlp"


def take(data, **settings):
    with closing(Importer(load_settings(**settings))) as importer:
        return importer.take(io.BytesIO(data), "the file", int)


def a_write(text):
    root = span({"mutation_emitted_count": 1})
    return request(root, operation("create_memory", records(note=text), parent=root))


def test_the_command_reads_files_and_standard_input_and_goes_on_past_a_bad_one(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(
        gzip.compress(
            b"\n".join([as_json(a_write("first")), b"{oops}", as_json(request(log("x")))])
        )
    )
    result = subprocess.run(
        [*WHOWROTE, "import", "absent", "a.jsonl.gz", "-", "--json"],
        input=a_write("second").SerializeToString(),
        env=environment(tmp_path / "home"),
        cwd=tmp_path,
        capture_output=True,
    )
    counts = {"spans": 4, "logs": 1, "rejected": 1, "ignored": 1, "failed": ["absent"]}
    assert result.returncode == 2 and json.loads(result.stdout).items() >= counts.items()
    assert b"absent cannot be read" in result.stderr and b"from line 2" in result.stderr
    with whowrote.open() as ledger:
        assert {match.value for match in ledger.blame("note").matches} == {"first", "second"}
        assert [item.payload for item in ledger.audit().rejected] == ["{oops}\n"]


def test_importing_twice_changes_nothing():
    message = a_write("tea")
    take(as_json(message))
    take(message.SerializeToString())
    with whowrote.open() as ledger:
        audit = ledger.audit()
    assert (audit.turns["complete"], audit.account.stored, audit.findings) == (1, 2, [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it holds none"),
        (b'{"data": [{"traceID": "1"}]}', "unknown format.*Jaeger.*Langfuse"),
        (b'{"level": "info"}\n' * 50_000, "unknown format.*Jaeger.*Langfuse"),
        (b'{"resourceMetrics": [{}]}', "metrics"),
        (as_json(request(span(trace_id=b""))), "trace id is empty"),
        (as_json(a_write("tea"))[:-9], "truncated"),
    ],
    ids=range(6),
)
def test_a_file_with_nothing_usable_is_an_error_and_leaves_no_ledger(data, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        take(data)
    assert not (tmp_path / "home").exists()


def test_a_file_that_breaks_off_says_how_much_was_imported():
    body = a_write("tea").SerializeToString()
    with pytest.raises(UsageError, match=r"cut short. The 2 item\(s\) before that were imported"):
        take(len(body).to_bytes(4) + body + b"\0\0")
    with whowrote.open() as ledger:
        assert len(ledger.blame("tea").matches) == 1


def test_with_an_endpoint_it_goes_to_that_collector(collector, stored, tmp_path):
    lines = as_json(a_write("imported from afar")), as_json(request(span(span_id=b"")))
    tally = take(b"\n".join(lines), endpoint=collector.url)
    assert (tally.spans, tally.rejected) == (3, 1)
    assert len(stored.blame("imported from afar").matches) == 1
    assert not (tmp_path / "home").exists()


def test_the_manuals_producer_gives_a_complete_turn_with_a_verified_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/protocol.md").read_text()
    Path("producer.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    runpy.run_path("producer.py")
    take(Path("evidence.json").read_bytes())
    with whowrote.open() as ledger:
        [match] = ledger.blame("vegetarian").matches
        ledger.require_complete(match.turn)
        assert [read.revision for read in ledger.show(match.turn).turns[0].reads] == [
            match.revision
        ]
        assert ledger.audit().exhaustive


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples are absent")
def test_real_agents_traces_show_their_sources_and_answers():
    for name in "agentprism-rag-langchain.json", "agentevals-tempo-adk.json":
        take((SAMPLES / name).read_bytes())
    with whowrote.open() as ledger:
        [rag] = ledger.show("b47d761fe79be88aee41342cdd527268").turns
        [helm] = ledger.show("dd547580319ab0312cee07f1def50dad").turns
    assert (rag.spans, rag.status, rag.mutations) == (18, "incomplete", "unknown")
    assert [source.name for source in rag.sources].count("VectorStoreRetriever") == 3
    assert "revenue" in rag.answers[-1].value
    assert (helm.spans, helm.user) == (86, "admin@kagent.dev")
    assert {"user", "helm_list_releases"} == {source.name for source in helm.sources}


def import_file(tmp_path, data, *options):
    (tmp_path / "file").write_bytes(data)
    return whowrote_cli("import", tmp_path / "file", *options)


def test_the_command_says_what_it_found_and_what_to_add(tmp_path):
    root = span()
    asked = {"gen_ai.input.messages": [{"role": "user", "content": "Hi"}]}
    calls = [operation("chat", asked, parent=root, dropped_attributes_count=2) for _ in range(2)]
    summary = json.loads(import_file(tmp_path, as_json(request(root, *calls)), "--json").stdout)
    found = {"turns": 1, "sources": 1, "answers": 0, "reads": 0, "writes": 0, "dropped": 4}
    assert summary["found"] == found
    assert summary["advice"] == [
        import_summary.NO_ANSWERS,
        import_summary.NO_MEMORY,
        import_summary.DROPPED.format(4),
    ]
    said = import_file(tmp_path, as_json(a_write("tea"))).stdout
    assert "Found 1 turn, 0 sources, 0 answers and 1 memory operation" in said
    assert "CAPTURE_MESSAGE_CONTENT" in said and "No memory operation" not in said


def test_a_trace_that_spans_the_steps_of_an_import_is_counted_once(monkeypatch):
    monkeypatch.setattr("whowrote.collector.importing.STEP_ITEMS", 1)
    root, asked = span(), {"gen_ai.input.messages": [{"role": "user", "content": "Hi"}]}
    spans = (
        operation("chat", asked, parent=root),
        operation("chat", asked, parent=root),
        span(),
        root,
    )
    with closing(Importer(load_settings())) as importer:
        importer.take(io.BytesIO(b"\n".join(as_json(request(s)) for s in spans)), "the file", int)
    assert importer.census.finish() == import_summary.Found(turns=2, sources=1)


@pytest.mark.parametrize(
    "data", [b"trace,span\n1,2\n", b"PK\x03\x04\xff", b'[{"localEndpoint": {}}]']
)
def test_a_file_in_an_unknown_format_names_those_that_are_read(data):
    with pytest.raises(UsageError, match=r"OTLP as JSON.*Jaeger's JSON.*Langfuse's trace export"):
        take(data)
