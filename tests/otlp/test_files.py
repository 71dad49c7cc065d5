import gzip
import io
import json
import re
from pathlib import Path

import pytest

from tests.support.spans import as_json, log, request, span
from whowrote.evidence.encoding import encode_event
from whowrote.evidence.events import Rejection, Watermark
from whowrote.otlp.files import read_file
from whowrote.otlp.translate import Tally, Translator
from whowrote.otlp.wire import MalformedError, TooLargeError

SAMPLES = Path(__file__).parents[3] / "shared/samples/otlp"
MESSAGES = [request(span(name="é"), span()), request(span(name="}\n{"))]
LINES = [as_json(message) for message in MESSAGES]
BODIES = [message.SerializeToString() for message in MESSAGES]


def read(data, tally=None):
    items = []
    for part in read_file(io.BytesIO(data)):
        items += [part] if isinstance(part, Rejection) else Translator()(part, tally or Tally())
    return items


def pretty(data, indent):
    return json.dumps(data, indent=indent, ensure_ascii=False)


DOCUMENTS = [json.loads(line) for line in LINES]
FORMS = {
    "lines": b"\n".join(LINES),
    "lines-resaved": b"\xef\xbb\xbf\r\n" + b"\r\n\r\n".join(LINES) + b"\r\n  \r\n",
    "lines-after-a-blank-line": b"\n" + b"\n".join(LINES),
    "files-joined": b"".join(b"\xef\xbb\xbf" + line + b"\n" for line in LINES),
    "array": pretty(DOCUMENTS, "\t").encode(),
    "array-of-lines": b"[\n" + b",\n".join(LINES) + b"\n]",
    "indented-in-turn": "\n".join(pretty(document, 0) for document in DOCUMENTS).encode(),
    "powershell": pretty(DOCUMENTS, 4).encode("utf-16"),
    "query-api": b"\n".join(b'{"result": %b}' % line for line in LINES),
    "tempo": b"\n".join(LINES)
    .replace(b"resourceSpans", b"batches")
    .replace(b"scopeSpans", b"instrumentationLibrarySpans"),
    "protobuf": b"".join(BODIES),
    "framed-protobuf": b"".join(len(body).to_bytes(4) + body for body in BODIES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_spans(form):
    expected = read(BODIES[0]) + read(BODIES[1])
    assert [event.name for event in expected] == ["é", "span", "}\n{"]
    assert read(FORMS[form]) == read(gzip.compress(FORMS[form])) == expected


def test_logs_are_told_from_spans_in_protobuf():
    [event] = read(request(log("gen_ai.evaluation.result", parent=span())).SerializeToString())
    assert event.log


def test_evidence_that_the_sdk_set_aside_can_be_read_back():
    events = [Watermark("h-p", 1, 5), Watermark("h-p", 2, 6, final=True)]
    assert read(b"".join(encode_event(event) + b"\n" for event in events)) == events


def test_a_torn_line_is_named_and_spoils_no_other():
    first, torn, last = read(b"\n".join([LINES[1], b"", LINES[0][:50], LINES[1]]))
    assert first == last and torn.reason.startswith("from line 3")


def test_json_lines_are_read_as_they_come():
    stream = io.BytesIO((LINES[0] + b"\n") * 10_000)
    next(read_file(stream))
    assert stream.tell() < len(stream.getvalue()) / 10


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(FORMS["lines"])[:-20], "gzip data is cut short"),
        (BODIES[0][:-5], "cut short"),
        (FORMS["framed-protobuf"][:-5], "cut short"),
        (b"\x89PNG\r\n\x1a\n", "neither OTLP protobuf nor JSON"),
        (b"\ntrace,span\n", "line 2 starts neither"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(MalformedError, match=cause):
        read(data)


def public_samples():
    table = (SAMPLES / "SOURCES.md").read_text() if SAMPLES.is_dir() else ""
    return re.findall(r"^\| (\S+\.jsonl?) \|.*\| \d+ \| (\d+) \| (\d+) \|", table, re.MULTILINE)


@pytest.mark.parametrize(("name", "spans", "logs"), public_samples())
def test_public_samples_are_read_with_their_counts_however_they_are_saved(name, spans, logs):
    data, tally = (SAMPLES / name).read_bytes(), Tally()
    items = read(data, tally)
    assert (tally.spans, tally.logs) == (int(spans), int(logs))
    assert tally.why == ("its trace id is empty (8)" if name.endswith(".jsonl") else "")
    assert read(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")) == items
    if name.endswith(".json"):
        assert read(pretty(json.loads(data), 3).encode()) == items


def test_utf_16_text_is_not_taken_for_framed_protobuf():
    document = json.loads(as_json(request(span(name="\N{CYRILLIC CAPITAL LETTER VE}"))))
    assert read(pretty(document, 2).encode("utf-16")) == read(pretty(document, 2).encode())


def test_a_document_of_too_many_values_is_refused_before_they_are_built(monkeypatch):
    monkeypatch.setattr("whowrote.otlp.files.MAX_DOCUMENT_VALUES", 1000)
    assert len(read(as_json(request(span(name="," * 2000))))) == 1
    with pytest.raises(TooLargeError, match="more than 1000 values"):
        read(json.dumps([{}] * 1000).encode())
