"""A pipeline that only lacks counts, and the link to its backend, in each front end."""

import pytest

import whowrote
from tests.collector.test_import import take
from tests.support.collector import Collector
from tests.support.programs import whowrote_cli
from tests.support.spans import operation, request, span

BACKEND = "https://traces.test/" + "long/" * 30 + "{trace_id}?tab=spans"


def send(service, *spans):
    take(request(*spans, resource={"service.name": service}).SerializeToString())


def test_turns_that_only_lack_a_count_are_one_piece_of_advice_for_each_service(engine):
    lossy = span(dropped_attributes_count=1, during=(-9000, -8999))  # older than all the others
    send("shop", lossy, *(span({"user.id": "ann"}) for _ in range(30)))
    send("mail", span(), span(), span({"mutation_emitted_count": 0}))
    with whowrote.open() as ledger:
        audit = ledger.audit()
        assert [(each.service, each.turns) for each in audit.advice] == [("shop", 30), ("mail", 2)]
        assert [finding.trace_id for finding in audit.findings] == [lossy.trace_id.hex()]
        assert (audit.turns["incomplete"], audit.exhaustive) == (33, False)
        assert [gap.kind for gap in audit.gaps] == [*2 * ["uncounted-pipeline"], "unfinished-turn"]
        assert [each.service for each in ledger.audit(user="ann").advice] == ["shop"]
        [turn] = ledger.show(audit.advice[1].turn).turns
        assert (turn.status, turn.findings, turn.advice.service) == ("incomplete", [], "mail")
        ledger.ack(audit.gaps[0].gap, "It writes no memory.")
        assert ledger.audit().gaps == audit.gaps[1:]


def test_the_audit_command_gives_the_advice_once_and_passes():
    send("shop", *(span() for _ in range(30)))
    done = whowrote_cli("audit")
    assert done.returncode == 0 and "service shop, 30 turns" in done.stdout
    assert done.stdout.count("mutation_emitted_count") == 1


def test_why_finds_a_source_where_there_is_no_memory(tmp_path):
    result = {"gen_ai.tool.name": "browse", "gen_ai.tool.call.result": "Refunds come as gift cards"}
    send("shop", operation("execute_tool", result))
    assert 'source browse  "Refunds come as' in whowrote_cli("why", "a gift card refund").stdout
    with Collector(tmp_path / "home") as collector:
        for query in "a+gift+card+refund", "come+as+gift+cards":
            assert collector.get(f"/search?q={query}").body.count(b"Refunds ") == 1


@pytest.mark.parametrize("backend", [BACKEND, ""], ids=["set", "unset"])
def test_the_pages_and_the_terminal_give_the_advice_and_the_link(backend, tmp_path, monkeypatch):
    root, batch = span(), span()
    send("<b>shop", root, batch, *(span({"user.id": user}, parent=batch) for user in "ab"))
    with Collector(tmp_path / "home", trace_url=backend) as collector:
        for path in "/", "/findings":
            page = collector.get(path).body.decode()
            assert page.count("Advice for <strong><bdi>&lt;b&gt;shop") == 1 and "4 turns" in page
        for trace in root.trace_id.hex(), batch.trace_id.hex():
            page = collector.get(f"/turns/{trace}").body.decode()
            assert (f'href="{BACKEND.format(trace_id=trace)}"' in page) == bool(backend)
        # The command line takes the collector's setting, or else has its own.
        monkeypatch.setenv("WHOWROTE_ENDPOINT", collector.url)
        monkeypatch.setenv("WHOWROTE_TRACE_URL", "" if backend else BACKEND)
        assert BACKEND.format(trace_id=trace) in whowrote_cli("show", trace).stdout
