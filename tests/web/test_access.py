"""Who may read, and that reading never holds up ingest."""

import asyncio
import json
import threading
import time
from urllib.parse import urlencode

import httpx
import pytest
from starlette.testclient import TestClient

from tests.support.collector import eventually
from tests.support.story import tell_story
from whowrote.collector.ingest import Ingest
from whowrote.collector.over_http import CollectorApp
from whowrote.collector.permissions import Permissions
from whowrote.queries.catalogue import FORM, PREFIX, QUERIES
from whowrote.settings import load_settings
from whowrote.web import asking, sign_in
from whowrote.web.app import make_app
from whowrote.web.pages.routing import PAGES

API_PATHS = [f"{PREFIX}/openapi.json", *(query.path for query in QUERIES)]


def submit(site, headers=None, **fields):
    headers = {"Content-Type": FORM, **(headers or {})}
    return site.server.request("POST", "/sign-in", urlencode(fields), headers=headers)


def test_nothing_is_open_without_the_read_token(site):
    forged = {"Cookie": f"whowrote=9999999999.{'0' * 64}"}
    for options in {}, {"token": site.sending}, {"token": "wrong"}, {"headers": forged}:
        for path in [*PAGES, "/anything-else"]:
            reply = site.server.get(path.format(id=site.ids.poison), **options)
            assert (reply.status, reply.body) == (303, b""), path
            assert reply.headers["location"].startswith("/sign-in?next=")
        for path in API_PATHS:
            for method in "GET", "POST":
                assert site.server.request(method, path, **options).status == 401, path


def test_the_open_folder_holds_only_style(site):
    assert site.server.get("/static/base.css").status == 200
    assert site.server.get("/static/../templates/base.html").status == 404


def test_the_sending_token_does_not_sign_in(site):
    reply = submit(site, token=site.sending)
    assert (reply.status, reply.headers["set-cookie"]) == (403, None)
    assert site.server.get(f"/sign-in?token={site.reading}").headers["set-cookie"] is None


def test_the_cookie_is_out_of_scripts_reach_and_is_not_the_token(site):
    cookie = submit(site, token=site.reading).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and site.reading not in cookie
    assert site.server.get("/", headers={"Cookie": cookie.partition(";")[0]}).status == 200
    behind_tls = submit(site, {"X-Forwarded-Proto": "https"}, token=site.reading)
    assert "Secure" in behind_tls.headers["set-cookie"]


@pytest.mark.parametrize(
    "next", ["//a.invalid", "/\\a.invalid", "/\t/a.invalid", "http://a.invalid"]
)
def test_signing_in_never_leads_to_another_site(site, next):
    assert submit(site, token=site.reading, next=next).headers["location"] == "/"


def app_with(ledger, **tokens):
    settings = load_settings(**tokens)
    return make_app(ledger.database, settings, Permissions(settings))


def test_a_sign_in_ends_with_its_time_or_with_the_token(ledger, monkeypatch):
    def signed_in():
        client = TestClient(app_with(ledger, read_token="first"), follow_redirects=False)
        cookie = client.post("/sign-in", data={"token": "first"}).headers["set-cookie"]
        return {"cookie": cookie.partition(";")[0]}

    def status(token, headers):
        client = TestClient(app_with(ledger, read_token=token), follow_redirects=False)
        return client.get("/turns", headers=headers).status_code

    assert (status("first", signed_in()), status("second", signed_in())) == (200, 303)
    monkeypatch.setattr(sign_in, "LIFETIME_SECONDS", -1)
    assert status("first", signed_in()) == 303


def test_with_only_a_sending_token_nobody_reads_and_the_page_says_why(ledger):
    client = TestClient(app_with(ledger, token="sends"))
    assert client.post("/sign-in", data={"token": ""}).status_code == 403
    assert "only a sending token" in client.get("/", headers={"authorization": "Bearer sends"}).text


@pytest.mark.parametrize("path", ["/", "/sign-in", "/nowhere", f"{PREFIX}/overview"])
def test_every_answer_forbids_scripts_frames_and_caching(site, path):
    for token in None, site.reading:
        headers = site.server.get(path, token=token).headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "script" not in policy and "unsafe" not in policy
        assert headers["cache-control"] == "no-store"


def test_a_query_past_its_deadline_is_stopped(engine, ledger, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT COUNT(*) FROM n"
    tell_story()
    ledger.audit()
    monkeypatch.setattr(QUERIES[0], "function", lambda view, **_: view.session.run(endless))
    monkeypatch.setattr(asking, "API_SECONDS", 0.2)
    client = TestClient(app_with(ledger))
    response = client.get(f"{QUERIES[0].path}?text=x")
    assert (response.status_code, response.json()["error"]) == (504, "DeadlineError")
    assert client.get("/turns").status_code == 200


async def test_ingest_goes_on_while_queries_pile_up(ledger, monkeypatch):
    release, running = threading.Event(), []

    def stuck(*_, **__):
        running.append(time.monotonic())
        release.wait(30)

    monkeypatch.setattr(QUERIES[0], "function", stuck)
    monkeypatch.setattr(asking, "API_SECONDS", 1.0)
    ingest, web = Ingest(ledger.database, ledger.settings), app_with(ledger)
    transport = httpx.ASGITransport(
        CollectorApp(ingest, Permissions(ledger.settings), bytes, lambda: web)
    )
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "turn"}
    ingest.start()
    try:
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            pile = asyncio.gather(*(client.get(f"{QUERIES[0].path}?text=x") for _ in range(60)))
            await asyncio.to_thread(eventually, lambda: len(running) == asking.AT_ONCE)
            await asyncio.sleep(1.1)  # the deadlines of those in the queue pass
            body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
            headers = {"content-type": "application/json"}
            sent = await client.post("/v1/traces", content=body, headers=headers)
            assert (sent.status_code, len(running)) == (200, asking.AT_ONCE)
            release.set()
            assert {response.status_code for response in await pile} == {200, 504}
    finally:
        release.set()
        ingest.stop()
