import asyncio
import re
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families
from starlette.responses import PlainTextResponse

from tests.support.collector import Collector, eventually
from tests.support.spans import operation, records, request, span
from whowrote.collector import settler
from whowrote.collector.ingest import Ingest
from whowrote.collector.over_http import CollectorApp
from whowrote.collector.permissions import Permissions
from whowrote.collector.worker import Worker
from whowrote.ledger.opening import connect
from whowrote.settings import Settings

ROOT = Path(__file__).parents[2]


def scrape(collector):
    families = text_string_to_metric_families(collector.get("/metrics").body.decode())
    samples = [sample for family in families for sample in family.samples]
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def blocked_write():
    root = span({"mutation_emitted_count": 1})
    write = operation("create_memory", records(secret_key="secret value"), parent=root)
    block = operation("apply_guardrail", {"gen_ai.guardrail.verdict": "block"}, parent=root)
    return root.trace_id.hex(), request(root, write, block, span(trace_id=b""))


def test_each_finding_is_logged_once_with_its_trace_and_counted_in_the_metrics(tmp_path):
    with Collector(tmp_path / "collector") as collector:
        first, message = blocked_write()
        collector.export(message)
        eventually(lambda: collector.logged("finding"))
        metrics = scrape(collector)
        assert collector.stop() == 0
        collector.start()
        second, message = blocked_write()
        collector.export(message)
        eventually(lambda: second in str(collector.logged("finding")))
    logged = [(line["rule"], line["trace_id"]) for line in collector.logged("finding")]
    assert logged == [("blocked-write", first), ("blocked-write", second)]
    assert "secret" not in str(collector.lines) and not collector.logged("text")
    expected = {
        ("whowrote_findings", "blocked-write"): 1,
        ("whowrote_findings", "bypass"): 0,
        ("whowrote_turns", "complete"): 1,
        ("whowrote_reads", "verified"): 0,
        ("whowrote_account", "emitted"): 4,
        ("whowrote_account", "stored"): 3,
        ("whowrote_account", "rejected"): 1,
        ("whowrote_requests_total", "200"): 1,
        ("whowrote_ledger_up",): 1,
    }
    assert {key: metrics[key] for key in expected} == expected


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(collector):
    metrics = eventually(lambda: ("whowrote_producers", "live") in (m := scrape(collector)) and m)
    names = {key[0] for key in metrics if key[0].startswith("whowrote_")}
    alerted = set(re.findall(r"whowrote_\w+", (ROOT / "deploy/alerts.yml").read_text()))
    assert alerted and alerted <= names
    assert set(re.findall(r"whowrote_\w+", (ROOT / "docs/collector.md").read_text())) == names


async def test_a_large_backlog_pushes_back_and_other_paths_reach_an_app_made_once(
    tmp_path, monkeypatch
):
    made = []

    def make_rest():
        made.append(True)
        return PlainTextResponse("pages")

    def broken(*_, **__):
        raise RuntimeError

    monkeypatch.setattr(settler, "MAX_BACKLOG_EVENTS", 1)
    monkeypatch.setattr(settler, "POLL_SECONDS", 0.01)
    settings = Settings(ledger=str(tmp_path / "ledger.db"))
    database = connect(settings.ledger_url)
    ingest = Ingest(database, settings)
    transport = httpx.ASGITransport(CollectorApp(ingest, Permissions(Settings()), bytes, make_rest))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:

        async def until(status):
            body = request(span()).SerializeToString()
            headers = {"Content-Type": "application/x-protobuf"}
            async with asyncio.timeout(30):
                while (
                    await client.post("/v1/traces", content=body, headers=headers)
                ).status_code != status:
                    await asyncio.sleep(0.01)

        with monkeypatch.context() as patch:
            patch.setattr(Worker, "step", broken)
            ingest.start()
            await until(503)
        await until(200)
        assert not made
        replies = await asyncio.gather(client.get("/"), client.get("/api/v1/audit"))
    ingest.stop()
    database.close()
    assert ([reply.text for reply in replies], made) == (["pages"] * 2, [True])
