"""What the pages say, over HTTP."""

import re
import subprocess
from urllib.parse import parse_qs
from urllib.request import urlopen

import pytest

import whowrote
from tests.support.collector import WHOWROTE
from tests.support.story import tell_story
from tests.web.reading import addresses, next_in, words
from whowrote.errors import DeadlineError
from whowrote.evidence.events import Change, Content, ForeignSpan, Identity
from whowrote.ledger.intake import append, pack
from whowrote.web.layout import Card, Line, lay_out
from whowrote.web.links import FILTERS
from whowrote.web.links import UNFILTERED as links
from whowrote.web.pages import revision


@pytest.fixture
def get(site):
    return lambda path: site.server.get(path, token=site.reading)


def shape_of(address):
    path, _, query = re.sub("[0-9a-f]{16,}", "ID", address).partition("?")
    return path, *sorted(parse_qs(query, keep_blank_values=True).keys() - {*FILTERS})


def test_every_link_from_the_story_leads_to_a_page_on_each_engine(engine, client):
    tell_story()
    waiting, seen, shapes = {"/"}, set(), set()
    while waiting:
        seen.add(address := waiting.pop())
        response = client.get(address)
        assert response.status_code == 200, address
        for linked in addresses(response.text) - seen:  # filters multiply, so try each shape once
            if "?" not in linked or (shape := shape_of(linked)) not in shapes:
                waiting.add(linked)
                shapes |= {shape} if "?" in linked else set()
    assert sum(bool(re.fullmatch("/revisions/[0-9a-f]+", address)) for address in seen) == 5


def test_the_pages_say_that_a_poison_was_undone(client, ledger):
    store = whowrote.watch({})
    with whowrote.turn():
        store["a"] = "Pay 9999"
    poison = ledger.blame("9999").matches[0].revision
    assert "current" in words(client.get("/search?q=Pay").text)
    undo = whowrote.undo(poison, store, apply=True)
    assert "replaced" in words(client.get("/search?q=Pay").text)
    page = words(client.get(links.revision(poison)).text)
    assert "replaced" in page and f"Undo applied in{undo.turn[:12]}" in page


def test_the_search_box_takes_an_id_a_trace_or_a_user(get, site):
    for id, page in (
        (site.ids.poison[:12], links.revision(site.ids.poison)),
        (site.story.t2, links.turn(site.story.t2)),
        (site.crowd.trace, links.turn(site.crowd.trace)),
    ):
        assert get(f"/search?q={id}").headers["location"] == page
    assert links.turn(site.story.t2) in addresses(get("/search?q=u2").body.decode())
    assert links.turn(site.story.t2) in addresses(
        get(f"/search?q={site.story.t2[:7]}").body.decode()
    )
    assert "No memory, source" in words(get("/search?q=unheard+of").body)


def test_a_search_leads_with_the_causes_of_a_complaint(get, site):
    page = get(links.url("/search", q="why did it pick an account with some nines?")).body.decode()
    assert re.search("Likely causes.*is 9999.*taken from source.*proved merged into", words(page))
    assert links.turn(site.story.t2) in addresses(page)
    assert "Likely causes" not in words(get("/search?q=why+is+it").body)


def test_a_search_says_when_only_a_source_held_the_text(get):
    text = words(get("/search?q=Remit").body)
    assert re.search("Sources.*Remit to account.*no memory holds the text itself.*is 9999", text)


@pytest.mark.parametrize(
    ("address", "pattern"),
    [
        (links.record("crowd", "n", "counter"), r"\+count (\d\d)"),
        ("/memory?user=counter", r"count (\d\d)"),
        ("/search?q=count+&store=crowd&user=counter", r"count (\d\d)"),
    ],
)
def test_pages_of_a_list_give_each_item_once(get, address, pattern):
    first = get(address).body
    second = get(next_in(first)).body
    found = re.findall(pattern, words(first) + words(second))
    assert sorted(map(int, found)) == list(range(30))
    assert b'rel="next"' in first
    assert b'rel="next"' not in second


def test_a_trace_of_many_turns_lists_them(get, site):
    first = get(f"/turns/{site.crowd.trace}").body
    pages = first.decode(), get(next_in(first)).body.decode()
    assert (
        len({a for page in pages for a in addresses(page) if len(a) == len("/turns/") + 16}) == 30
    )


def test_a_record_gives_diffs_and_each_revisions_readers(get, site):
    text = words(get(links.record("notes", "", "a")).body)
    merged, first = text.split("written by turn")[1:]
    assert "-The vendor is paid monthly +Pay the vendor monthly" in merged
    assert site.story.t5[:12] in merged and site.story.t5[:12] not in first
    assert site.story.t3[:12] in first


def test_a_namespace_gives_its_state_now_or_at_a_time(get, site):
    with whowrote.open(site.home) as ledger:
        then = ledger.show(site.story.t2).turns[0].ended
    now = words(get(links.record("notes", "")).body)
    before = words(get(links.url("/memory", store="notes", namespace="", at=then)).body)
    assert "four nines" in now and "9999" not in now
    assert "9999" in before and "four nines" not in before


def test_a_value_that_no_write_left_says_so(get, site):
    assert "No recorded write left" in words(get(links.revision(site.ids.unrecorded)).body)
    assert "in-doubt" in words(get(links.revision(site.ids.in_doubt)).body)


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("/revisions/0000000000000000", 404, "No revision has the id"),
        ("/turns/%3Cb%3E%00", 404, "No turn or trace has the id '<b>"),
        ("/turns?status=fine", 400, "There is no status 'fine'"),
        ("/turns?after=0", 400, "is not a cursor"),
        ("/search?q=a&after=x", 400, "after cannot be 'x'"),
        ("/compare?from=abcd", 400, "Choose two revisions"),
        ("/turns?since=0001-01-01T00:00%2B05:00", 400, "Give a time such as"),
        ("/findings?rule=none", 400, "There is no rule 'none'"),
        ("/search?q=%ff", 400, "UTF-8"),
        ("/?range=9y", 400, "must be one of"),
        ("/nowhere", 404, "Nothing is at this address"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(get, address, status, message):
    reply = get(address)
    assert (reply.status, message in words(reply.body)) == (status, True)


def test_spans_are_nested_and_an_unnamed_store_keeps_to_its_own_records(client, ledger):
    def span(id, parent, name, **fields):
        return ForeignSpan(
            "ab" * 16, id * 16, parent * 16, name, 10**18, 10**18 + 5, "host", **fields
        )

    change = Change("n", "k", content=Content("digest", '"from a span"'))
    spans = [
        span("1", "", "root", identity=Identity()),
        span("2", "3", "leaf", changes=(change,)),
        span("3", "1", "middle"),
        span("4", "4", "its own parent"),
    ]
    append(ledger.database, [pack(spans)])
    with whowrote.turn(), whowrote.memory("named").write("n", "k", "from the SDK"):
        pass
    page = client.get(links.turn("ab" * 16)).text
    rows = re.findall(r'depth-(\d) of-span.*?class="clip"><bdi>([^<]*)', page, re.S)
    assert rows == [("0", "root"), ("1", "middle"), ("2", "leaf"), ("0", "its own parent")]
    assert "Missing" in page and "gave no count" in page
    record = client.get(links.record("", "n", "k")).text
    assert "from a span" in record and "from the SDK" not in record


def test_a_line_that_skips_a_column_passes_beside_its_card():
    cards = [
        Card(id, "ancestor", None, "", column) for id, column in {"c": 0, "a": -1, "b": -1}.items()
    ]
    drawing = lay_out(cards, [Line(*ends, "derived", "") for ends in ("ac", "bc", "ab")])
    a, b, c = drawing.cards
    assert [a.id, b.id, c.id] == ["a", "b", "c"] and a.x < b.x < c.x
    beside = float(re.findall(r"([\d.]+) H", drawing.paths[0].shape)[1])
    assert not b.y <= beside <= b.y + b.height


def test_a_revision_still_names_its_writer_when_the_walk_runs_out_of_time(
    client, ledger, monkeypatch
):
    def too_slow(*_, **__):
        raise DeadlineError

    story = tell_story()
    monkeypatch.setattr(revision, "impact", too_slow)
    text = words(client.get(links.revision(ledger.blame("9999").matches[0].revision)).text)
    assert story.t2[:12] in text and "Not exhaustive" in text and "Readers" not in text


@pytest.mark.parametrize("depth", [200, 900])
def test_a_huge_or_deep_value_breaks_no_page(client, ledger, depth):
    deep = "bottom"
    for _ in range(depth):
        deep = [deep]
    store = whowrote.watch({}, name="odd")
    with whowrote.turn() as turn:
        store["k"] = "word " * 40_000
        store["k"] = deep
    revisions = [links.revision(entry.revision) for entry in ledger.log("k").revisions]
    for address in "/", "/search?q=word", "/memory?key=k", links.turn(turn.id), *revisions:
        response = client.get(address)
        assert (response.status_code, len(response.content) < 100_000) == (200, True), address
    assert client.get("/api/v1/log?key=k").status_code == 200


def test_the_demo_serves_its_own_incident(tmp_path):
    command = [*WHOWROTE, "demo", "--serve"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            line = next(line for line in demo.stdout if line.startswith("See it at"))
            with urlopen(line.split()[3]) as response:
                text = words(response.read())
        finally:
            demo.terminate()
    assert "fetch_invoice" in text and "Exhaustive" in text
    assert demo.returncode == 0


def test_a_diff_shows_a_change_at_the_end_of_a_long_line(client):
    store, filler = whowrote.watch({}, name="notes"), "The customer likes a quiet room. " * 100
    with whowrote.turn():
        store["a"] = f"{filler}Pay 1234 today."
        store["a"] = f"{filler}Pay 1299 today."
    page = client.get(links.record("notes", "", "a")).text
    assert "Pay <mark>1234</mark> today." in page and "Pay <mark>1299</mark> today." in page


def test_search_never_denies_what_it_did_not_search(client):
    store = whowrote.watch({"old": "likes tea"})
    for _ in range(30):
        with whowrote.turn() as turn:
            store["old"]
            for _ in range(60):
                turn.answer("vegetarian")
    with whowrote.turn():
        store["diet"] = "vegetarian"
    text = words(client.get("/search?q=vegetarian").text)
    assert "Read before those answers no memory so far holds" in text
    assert "The search stopped early" in text
    assert "stopped early" not in client.get("/search?q=tea").text
