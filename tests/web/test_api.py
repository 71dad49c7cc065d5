"""The JSON API, and the ledger that is asked through it."""

import inspect
import json
import os
import re
import socket
import subprocess
import sys
import threading
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

import whowrote
from tests.support.collector import Collector, environment
from tests.web.evidence import HOSTILE
from whowrote import runtime
from whowrote.cli.app import app
from whowrote.evidence.ids import record_id
from whowrote.queries import api
from whowrote.queries.catalogue import ACTIONS, PREFIX, QUERIES
from whowrote.queries.presenting.display import to_json


@pytest.fixture
def local(site, monkeypatch):
    monkeypatch.setenv("WHOWROTE_GRACE", "0")
    with whowrote.open(site.home) as ledger:
        yield ledger


@pytest.fixture
def remote(site):
    with whowrote.open(endpoint=site.url, token=site.reading) as ledger:
        yield ledger


def timeless(text):
    return re.sub(r'"as_of": "[^"]*"|[Aa]s of [-0-9]+ [:0-9]+', "", text)


def questions(site):
    tomorrow = datetime.now() + timedelta(days=1)  # with no zone
    return {
        "why": lambda ledger: [ledger.why("an account with nines"), ledger.why(HOSTILE, limit=1)],
        "blame": lambda ledger: [
            ledger.blame(site.ids.in_doubt, lines=True),
            ledger.blame(HOSTILE, tenant=HOSTILE),
            ledger.blame("vendor", until=tomorrow, limit=1),
            ledger.blame("null", user="null"),
            ledger.blame("long " * 30_000),
        ],
        "impact": lambda ledger: [ledger.impact(id) for id in vars(site.ids).values()],
        "log": lambda ledger: [ledger.log("a"), ledger.log(namespace="", at=tomorrow)],
        "show": lambda ledger: [ledger.show(site.hostile.writer), ledger.show(site.broken.holed)],
        "audit": lambda ledger: [ledger.audit(), ledger.audit(rule="bypass", since=tomorrow)],
        "incident": lambda ledger: ledger.incident(site.ids.poison),
        "grounding": lambda ledger: ledger.grounding(),
        "suspects": lambda ledger: ledger.suspects(),
        "export": lambda ledger: [[*ledger.export()], [*ledger.export(incomplete=True)]],
        "undo-plan": lambda ledger: [
            ledger.undo_plan(site.ids.poison),
            ledger.undo_plan(include=[site.ids.poison, site.ids.hostile], exclude=[site.story.t3]),
        ],
        "holdings": lambda ledger: [ledger.holdings("notes")],
        "recorded": lambda ledger: [ledger.recorded([record_id("notes", "", k) for k in "az"])],
        "overview": lambda ledger: ledger.overview(),
        "turns": lambda ledger: [ledger.turns(limit=3), ledger.turns(status="quarantined")],
        "findings": lambda ledger: ledger.findings(),
        "new-findings": lambda ledger: (
            ledger.new_findings(ledger.new_findings(limit=1).cursor).findings
        ),
        "suspended": lambda ledger: ledger.suspended(),
        "readers": lambda ledger: ledger.readers(site.ids.merged),
    }


@pytest.mark.parametrize("name", [query.name for query in QUERIES])
def test_a_remote_ledger_gives_the_same_answer(site, local, remote, name):
    here, there = (questions(site)[name](ledger) for ledger in (local, remote))
    assert timeless(to_json(there)) == timeless(to_json(here))
    assert re.findall(r"\w+\(", ascii(there))[:50] == re.findall(r"\w+\(", ascii(here))[:50]


def test_every_query_of_the_ledger_is_in_the_api():
    asked = set(re.findall(r"_ask\(\s*\w+\.(\w+)", inspect.getsource(api)))
    assert asked <= {query.function.__name__ for query in QUERIES}


@pytest.mark.parametrize(
    "ask",
    [
        lambda ledger, _: ledger.impact("0" * 16),
        lambda ledger, _: ledger.show(HOSTILE[-20:]),
        lambda ledger, _: ledger.blame(""),
        lambda ledger, _: ledger.blame("x", limit=0),
        lambda ledger, _: ledger.audit(rule="none"),
        lambda ledger, _: ledger.undo_plan(),
        lambda ledger, site: ledger.require_complete(site.broken.holed),
        lambda ledger, site: ledger.require_verified(site.broken.bypassed),
    ],
)
def test_a_remote_ledger_raises_the_same_error(site, local, remote, ask):
    with pytest.raises(whowrote.WhowroteError) as here:
        ask(local, site)
    with pytest.raises(whowrote.WhowroteError) as there:
        ask(remote, site)
    assert (there.type, str(there.value)) == (here.type, str(here.value))


def test_the_commands_print_the_same_with_an_endpoint(site):
    here = {"WHOWROTE_HOME": str(site.home), "WHOWROTE_GRACE": "0"}
    there = {"WHOWROTE_ENDPOINT": site.url, "WHOWROTE_READ_TOKEN": site.reading}
    for command in (
        ["blame", "needle"],
        ["blame", "unheard of"],
        ["impact", site.ids.poison],
        ["log", "a", "--json"],
        ["show", site.story.t3],
        ["audit"],
        ["grounding"],
        ["export"],
    ):
        one, other = (CliRunner().invoke(app, command, env=env) for env in (here, there))
        assert one.output and one.exit_code < 2
        assert (timeless(other.output), other.exit_code) == (timeless(one.output), one.exit_code)


def test_what_writes_says_that_it_needs_the_ledger_itself(remote):
    with pytest.raises(whowrote.UsageError, match="takes no actions"):
        remote.ack(remote.audit().findings[0].finding, "known")
    with pytest.raises(whowrote.UsageError, match="needs the ledger itself"):
        remote.database.write()


def test_a_client_with_one_token_offers_it(site, monkeypatch):
    monkeypatch.setenv("WHOWROTE_ENDPOINT", site.url)
    monkeypatch.setenv("WHOWROTE_TOKEN", site.reading)
    assert whowrote.open().blame("9999").matches[0].turn == site.story.t2
    monkeypatch.setenv("WHOWROTE_TOKEN", site.sending)
    with pytest.raises(whowrote.UsageError, match="WHOWROTE_READ_TOKEN"):
        whowrote.open().blame("9999")


def test_an_endpoint_that_is_down_or_is_no_collector_is_named(site):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(whowrote.LedgerError, match="out of reach"):
            whowrote.open(endpoint=f"http://127.0.0.1:{unused.getsockname()[1]}").audit()
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request).start()
        with pytest.raises(whowrote.LedgerError, match="answered 501, but not as"):
            whowrote.open(endpoint=f"http://127.0.0.1:{other.server_port}").audit()
    with pytest.raises(whowrote.UsageError, match="Nothing is at this address"):
        whowrote.open(endpoint=f"{site.url}/wrong", token=site.reading).impact(site.ids.poison)
    with pytest.raises(whowrote.UsageError, match="WHOWROTE_ENDPOINT must be"):
        whowrote.open(endpoint="localhost:4318")


def test_a_query_first_ships_what_waits_in_the_home(tmp_path, monkeypatch):
    home = os.environ["WHOWROTE_HOME"]
    dying = (
        "import os, whowrote\nwith whowrote.turn():\n"
        " whowrote.watch({}, name='s')['k'] = 'left in a journal'\n os._exit(0)"
    )
    with Collector(tmp_path / "server", token="sends", read_token="reads") as server:
        env = environment(home, endpoint=server.url, token="wrong")
        subprocess.run([sys.executable, "-c", dying], env=env, check=True)
        monkeypatch.setenv("WHOWROTE_ENDPOINT", server.url)
        monkeypatch.setenv("WHOWROTE_READ_TOKEN", "reads")
        with pytest.raises(whowrote.LedgerError, match=r"Evidence is waiting.*WHOWROTE_TOKEN"):
            whowrote.open().blame("left in a journal")
        monkeypatch.setenv("WHOWROTE_TOKEN", "sends")
        assert whowrote.open().blame("left in a journal").matches

        with whowrote.turn() as turn:
            whowrote.watch({}, name="s")["k"] = "just now"
        asked_at = datetime.now().astimezone()
        with whowrote.open() as ledger:
            assert ledger.blame("just now").matches[0].turn == turn.id
            assert ledger.audit().as_of >= asked_at
        runtime.reset()
    assert not os.path.exists(f"{home}/ledger.db")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("blame", "needs the parameter 'query'"),
        ("blame?query=x&tennant=acme", "no parameter 'tennant'"),
        ("blame?query=x&query=y", "only once"),
        ("log?since=2027-01-02T15:04:00", "timezone"),
        ("log?limit=99999999999999999999", "limit cannot be"),
    ],
)
def test_a_bad_parameter_is_named(site, query, message):
    reply = site.server.get(f"{PREFIX}/{query}", token=site.reading)
    assert (reply.status, message in json.loads(reply.body)["message"]) == (400, True)


def test_real_answers_fit_the_openapi_document(site, local):
    import jsonschema

    document = json.loads(site.server.get(f"{PREFIX}/openapi.json", token=site.reading).body)
    for query in QUERIES:
        answer = document["paths"][query.path]["get"]["responses"]["200"]
        schema = answer["content"]["application/json"]["schema"]
        asked = (
            [*local.export_pages()]
            if query.name == "export"
            else local.new_findings()
            if query.name == "new-findings"
            else questions(site)[query.name](local)
        )
        validator = jsonschema.Draft202012Validator(
            {**schema, "components": document["components"]}
        )
        for result in asked if isinstance(asked, list) else [asked]:
            validator.validate(json.loads(to_json(result)))


def test_schemathesis_finds_no_fault(site, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,ignored_auth"
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}{PREFIX}/openapi.json"),
        *("--header", f"Authorization: Bearer {site.reading}", "--checks", checks),
        *(word for action in ACTIONS for word in ("--exclude-path", action.path)),
        *("--phases", "fuzzing", "--max-examples", "8", "--seed", "1"),
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert f"Tested: {2 * len(QUERIES)}" in run.stdout
