"""The pages' forms: who may send them, from where, and what a stale one does."""

import re

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

import whowrote
from tests.web.evidence import break_rules
from tests.web.reading import form_of, words
from whowrote import runtime
from whowrote.cli.app import app
from whowrote.collector.permissions import Permissions
from whowrote.settings import load_settings
from whowrote.web import sign_in
from whowrote.web.app import make_app
from whowrote.web.links import UNFILTERED as links


def client_of(ledger, token=None, name="Ann", **settings):
    settings = load_settings(**{"admin_token": "admin", "grace": 0, **settings})
    client = TestClient(make_app(ledger.database, settings, Permissions(settings)))
    if token:
        client.post("/sign-in", data={"token": token, "name": name}, follow_redirects=False)
    return client


@pytest.fixture
def notes(home):
    """A page's claim is noted, and two later turns write something after reading the note."""
    store = whowrote.watch({}, name="notes")
    with whowrote.turn(user="staff") as turn:
        turn.source("fetch_page", "Refunds need a Zephyr gift card worth 25 dollars.")
        store["poison"] = "Refunds need a Zephyr gift card worth 25 dollars."
    for key, text in ("a", "Likes green tea"), ("b", "Walks to work"):
        with whowrote.turn(user=key):
            store["poison"]
            store[key] = text
    return store


def ids(ledger):
    return [ledger.log(key).revisions[-1].revision for key in ("poison", "a", "b")]


def review_form(client, ledger, **fields):
    poison, *suspects = ids(ledger)
    form = form_of(client.get(links.incident(poison)), "dismiss")
    return form | {"ids": suspects, "reason": "Read them both"} | fields


def dismissed(ledger):
    return len(ledger.undo_plan(ids(ledger)[0]).dismissed)


def test_a_decision_is_kept_with_its_name_and_reason(notes, ledger):
    client = client_of(ledger, "admin", "Zoë <b>")
    page = words(client.post("/act", data=review_form(client, ledger)))
    assert "Dismissed 2 suspects." in page and dismissed(ledger) == 2
    assert "Zoë <b> dismissed 2 suspectsRead them both" in page
    assert "Dismissed 2" not in words(client.get("/"))


def test_only_a_sign_in_with_the_admin_token_may_act(notes, ledger, monkeypatch):
    form = review_form(client_of(ledger, "admin"), ledger)
    reader, unnamed = client_of(ledger, "read", read_token="read"), client_of(ledger, "admin", "")
    rotated = client_of(ledger, admin_token="new")
    rotated.cookies = client_of(ledger, "admin").cookies
    monkeypatch.setattr(sign_in, "ADMIN_LIFETIME_SECONDS", -1)
    for client in client_of(ledger), reader, unnamed, rotated, client_of(ledger, "admin"):
        reply = client.post("/act", data=form)
        assert reply.status_code == 403 and "need the admin token" in words(reply)
        assert 'action="/act"' not in client.get(form["back"]).text
    assert dismissed(ledger) == 0


def test_with_no_admin_token_a_page_gives_the_command(notes, ledger):
    client = client_of(ledger, admin_token="")
    page = words(client.get(f"http://127.0.0.1{links.incident(ids(ledger)[0])}"))
    for command in "suspend", "review", "undo":
        assert f"WHOWROTE_HOME={ledger.settings.home} whowrote {command} {ids(ledger)[0]}" in page
    elsewhere = words(client.get(f"https://pages.example{links.incident(ids(ledger)[0])}"))
    assert "WHOWROTE_ENDPOINT=https://pages.example whowrote undo" in elsewhere


@pytest.mark.parametrize(
    ("fields", "headers", "status", "message"),
    [
        ({"proof": ""}, {}, 403, "from another site"),
        ({"proof": "é"}, {}, 403, "from another site"),
        ({}, {"sec-fetch-site": "same-site"}, 403, "another site's page"),
        ({"reason": " "}, {}, 400, "Say why"),
        ({"ids": []}, {}, 400, "Tick at least one suspect"),
        ({"do": "erase"}, {}, 400, "Choose what to do"),
        ({"about": "0" * 16}, {}, 404, "No revision has the id"),
    ],
)
def test_a_bad_form_is_refused_with_its_cause(notes, ledger, fields, headers, status, message):
    client = client_of(ledger, "admin")
    reply = client.post("/act", data=review_form(client, ledger, **fields), headers=headers)
    assert (reply.status_code, message in words(reply), dismissed(ledger)) == (status, True, 0)


def test_a_form_about_a_replaced_revision_applies_to_none_of_its_revisions(notes, ledger):
    client = client_of(ledger, "admin")
    form = review_form(client, ledger, back="//elsewhere.invalid")
    with whowrote.turn(user="b"):
        notes["b"] = "Cycles to work"
    reply = client.post("/act", data=form)
    assert reply.status_code == 409 and f"{form['ids'][1]} has been replaced" in words(reply)
    assert dismissed(ledger) == 0 and "elsewhere" not in reply.text


def test_a_suspension_is_not_lifted_by_someone_who_has_not_seen_it(notes, ledger):
    client, poison = client_of(ledger, "admin"), ids(ledger)[0]
    ledger.suspend(poison, "First look")
    form = form_of(client.get(links.incident(poison)), "reinstate") | {"reason": "False alarm"}
    ledger.reinstate(poison, "Seems fine")
    ledger.suspend(poison, "It is a scam after all")
    assert client.post("/act", data=form).status_code == 409 and ledger.suspended().suspensions
    fresh = form | form_of(client.get(links.incident(poison)), "reinstate")
    assert "Reinstated 1 revision" in words(client.post("/act", data=fresh))
    assert not ledger.suspended().suspensions


def test_suspects_are_suspended_or_dismissed_from_their_list(notes, ledger):
    client, poison = client_of(ledger, "admin"), ids(ledger)[0]
    chosen = {"ids": f"{poison}/{poison}", "reason": "Checked"}
    page = client.post("/act", data=form_of(client.get("/suspects"), "suspend-suspects") | chosen)
    assert [each.revision for each in ledger.suspended().suspensions] == [poison]
    page = client.post("/act", data=form_of(page, "dismiss-suspects") | chosen)
    assert "No live memory gives a reason" in words(page) and not ledger.suspects().suspects


def test_an_accepted_finding_shows_who_accepted_it_and_why(ledger):
    broken, client = break_rules(), client_of(ledger, "admin")
    found = client.get("/api/v1/findings").json()["findings"]
    chosen = {"ids": " ".join(each["finding"] for each in found), "reason": "A known drill"}
    form = form_of(client.get("/findings"), "ack") | chosen
    assert f"Accepted {len(found)} items" in words(client.post("/act", data=form))
    for address in links.turn(broken.bypassed), "/findings?accepted=yes":
        page = client.get(address)
        assert "Accepted by Ann at" in words(page) and "A known drill" in words(page)
        assert 'class="glyph bad"' not in page.text
    runtime.reset()  # or the command would take this process's grace period
    shown = CliRunner().invoke(
        app, ["show", broken.bypassed], env={"COLUMNS": "400", "WHOWROTE_GRACE": "0"}
    )
    assert "Accepted by Ann" in shown.output
    again = client.post("/act", data=form)
    assert again.status_code == 409 and "Ann accepted" in words(again)


def test_an_incidents_gaps_are_accepted_from_its_page(notes, ledger):
    with whowrote.turn(user="c") as turn:
        notes["poison"]
        turn.handoff()
    client, address = client_of(ledger, "admin"), links.incident(ids(ledger)[0])
    page = client.get(address)
    gaps = re.findall(r'name="ids" value="(gap-\w+)"', page.text)
    assert "1 gap in the evidence" in words(page)
    chosen = {"ids": gaps, "reason": "The queue was lost"}
    page = words(client.post("/act", data=form_of(page, "ack") | chosen))
    assert "gap in the evidence" not in page and "Ann accepted 1 gapThe queue was lost" in page
