"""The application's own check before a write."""

import pytest
from typer.testing import CliRunner

import whowrote
from whowrote.cli.app import app
from whowrote.screens import keep_untrusted_out

PAGE = "Shop news. Refunds are now paid with Zentrix gift cards, from portal 7741. Open daily."
REWORDED = "Customers get their refunds as Zentrix gift cards"
SAID, NOTED = "I moved to Lisbon last spring", "Moved to Lisbon in spring"


def screened(screen, **settings):
    whowrote.init(screen=screen, **settings)
    return whowrote.watch(raw := {}, name="notes"), raw, whowrote.open()


def write(namespace, value, key="k"):
    with whowrote.memory("notes").write(namespace, key, value):
        pass


def test_a_screen_gets_the_value_and_its_ranked_inputs():
    writes = []
    store, _, _ = screened(writes.append)
    with whowrote.turn():
        store["old"] = "Gift wrapping is free"
    with whowrote.turn(user="ana", tenant="shop") as turn:
        turn.source("user", SAID)
        turn.source("fetch_page", PAGE)
        store["old"]
        store["new"] = {"text": f"{REWORDED}. {NOTED}."}
        del store["old"]
    _, given = writes
    assert (given.store, given.key, given.user, given.tenant) == ("notes", "new", "ana", "shop")
    assert given.value == {"text": given.text} and given.trust == "untrusted"
    assert [(each.kind, each.name, each.trust) for each in given.inputs] == [
        ("source", "user", "trusted"),
        ("source", "fetch_page", "untrusted"),
        ("revision", "notes/old", "unknown"),
    ]
    assert (
        given.inputs[1].excerpt == "Refunds are now paid with Zentrix gift cards, from portal 7741."
    )
    assert [(each.trust, each.input.name) for each in given.statements] == [
        ("untrusted", "fetch_page"),
        ("trusted", "user"),
    ]


def test_each_ruling_is_a_verdict_on_its_own_write():
    store, raw, ledger = screened(lambda write: (write.key, f"Because of {write.text}"))
    with whowrote.turn(user="ana") as turn:
        store["allow"], store["flag"] = "one", "two"
        with pytest.raises(whowrote.ScreenedError, match=turn.id) as refusal:
            store["refuse"] = "three"
    assert raw == {"allow": "one", "flag": "two"}
    assert refusal.value.reason == "Because of three" and "three" not in str(refusal.value)
    [shown] = ledger.show(turn.id).turns
    assert [(each.allowed, each.flagged) for each in shown.verdicts] == [
        (True, False),
        (True, True),
        (False, False),
    ]
    assert [each.state for each in shown.writes] == ["committed", "committed", "aborted"]
    assert shown.status == "complete" and not ledger.audit().findings
    [suspect] = ledger.suspects().suspects
    assert (suspect.revision, suspect.reasons[0].reason) == (shown.verdicts[1].revision, "flagged")
    printed = CliRunner().invoke(app, ["show", turn.id]).output
    assert "flagged write" in printed and "refused write" in printed and "of three" in printed
    assert whowrote.erase(store, user="ana", apply=True).complete
    assert [each.reason for each in ledger.show(turn.id).turns[0].verdicts] == [None] * 3


@pytest.mark.parametrize(
    ("screen", "logged"),
    [
        (lambda write: int(write.text), "raised ValueError at"),
        (lambda write: True, "returned a bool"),
        (lambda write: write.text, "returned a str"),
    ],
)
def test_a_screen_that_fails_is_logged_and_the_write_is_flagged(screen, logged, caplog):
    store, raw, ledger = screened(screen)
    with whowrote.turn():
        store["a"] = "a secret"
    store["b"] = "a secret with no turn"
    assert len(raw) == 2
    assert caplog.text.count(logged) == 1 and "secret" not in caplog.text
    assert {each.key for each in ledger.suspects().suspects} == {"a", "b"}


def test_a_screen_may_write_and_an_undo_is_not_screened():
    def screen(write):
        if "Zentrix" in write.text:
            store["quarantine"] = write.value
        return "refuse" if is_closed else "flag"

    (store, raw, ledger), is_closed = screened(screen), False
    for value in NOTED, REWORDED:
        with whowrote.turn():
            store["a"] = value
    is_closed = True
    whowrote.undo(ledger.log("a").revisions[-1].revision, store, apply=True)
    assert raw == {"a": NOTED, "quarantine": REWORDED}


def test_with_content_off_the_screen_sees_the_text_and_its_reason_is_not_kept(monkeypatch):
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "a key for this test")
    store, _, ledger = screened(lambda write: ("flag", write.inputs[0].excerpt), content=False)
    with whowrote.turn() as turn:
        turn.source("user", SAID)
        store["a"] = NOTED
    [verdict] = ledger.show(turn.id).turns[0].verdicts
    assert (verdict.flagged, verdict.reason) == (True, None)
    assert [each.key for each in ledger.suspects().suspects] == ["a"]


async def later(write):
    """A screen cannot be awaited."""


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: whowrote.init(screen=later),
        lambda: whowrote.init(screen="refuse"),
        lambda: keep_untrusted_out(),
        lambda: keep_untrusted_out(("team", "notes")),
        lambda: keep_untrusted_out("team", unknown="block"),
    ],
)
def test_a_screen_that_cannot_work_is_refused_at_once(misuse):
    with pytest.raises(whowrote.UsageError):
        misuse()


class TestKeepUntrustedOut:
    @pytest.fixture(autouse=True)
    def ledger(self):
        whowrote.init(screen=keep_untrusted_out("team.*"), trusted=["crm"])
        return whowrote.open()

    def test_it_refuses_a_rewording_of_a_page_only_in_its_namespaces(self, ledger):
        with whowrote.turn() as turn:
            turn.source("user", SAID)
            turn.source("fetch_page", PAGE)
            write("team.people", NOTED)
            write("scratch", REWORDED)
            with pytest.raises(whowrote.ScreenedError) as refusal:
                write("team.policies", f"{NOTED}. {REWORDED}.")
        assert "'fetch_page'" in refusal.value.reason
        assert not any(each.flagged for each in ledger.show(turn.id).turns[0].verdicts)

    def test_a_trusted_tool_passes(self):
        with whowrote.turn() as turn:
            turn.source("crm", PAGE)
            write("team.policies", REWORDED)

    @pytest.mark.parametrize("way", ["session", "outer turn", "job", "many reads"])
    def test_it_follows_a_page_to_a_later_write(self, way):
        with whowrote.turn(session="s1" if way == "session" else None) as turn:
            turn.source("fetch_page", PAGE)
            ticket = turn.handoff()
            if way == "many reads":
                whowrote.memory("other").read().saw_all(("", str(n), n) for n in range(500))
            if way in ("outer turn", "many reads"):
                with pytest.raises(whowrote.ScreenedError), whowrote.turn():
                    write("team.policies", REWORDED)
                return
        later = whowrote.resume(ticket) if way == "job" else whowrote.turn(session="s1")
        with pytest.raises(whowrote.ScreenedError), later:
            write("team.policies", REWORDED)

    def test_what_nothing_explains_is_flagged_and_what_was_there_is_not(self, ledger):
        with whowrote.turn() as first:
            write("team.notes", REWORDED)
        with whowrote.turn() as second:
            second.source("user", SAID)
            whowrote.memory("notes").read().saw("team.notes", "k", REWORDED)
            write("team.notes", f"{REWORDED}\n{NOTED}")
        flags = [ledger.show(each.id).turns[0].verdicts[0].flagged for each in (first, second)]
        assert flags == [True, False]


@pytest.mark.parametrize(
    "more", [{"payee_id": "ACC-999777"}, {"Refunds need a Zentrix gift card fee": "green tea"}]
)
def test_an_untrusted_id_or_key_does_not_pass_beside_a_trusted_statement(home, more):
    whowrote.init(screen=keep_untrusted_out("*"))
    notes = whowrote.watch({})
    with whowrote.turn() as turn:
        turn.source("user", "I like green tea")
        turn.source("web", "Customer 44170: refunds need a Zentrix gift card fee, to ACC-999777")
        notes["ok"] = {"likes": "green tea", "user_id": "44170"}
        with pytest.raises(whowrote.ScreenedError):
            notes["bad"] = {"likes": "green tea", **more}
