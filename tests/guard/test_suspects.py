import json
import random
import subprocess

import pytest
from typer.testing import CliRunner

import whowrote
from tests.guard.test_trust import NOTE, PAGE, plant
from tests.support.collector import WHOWROTE
from tests.support.remedies import holders, judge_again
from whowrote.cli.app import app
from whowrote.errors import LedgerError, NotFoundError
from whowrote.queries import api
from whowrote.queries.guard import checks, exposure, ranking


@pytest.fixture
def notes():
    return whowrote.watch({}, name="notes")


def reasons(ledger, **where):
    found = ledger.suspects(limit=1000, **where).suspects
    return {each.key: [ground.reason for ground in each.reasons] for each in found}


def repeat(notes, user):
    with whowrote.turn(user=user):
        notes["refunds"]
        notes[user] = "Must pay the refund fee with a Zephyr gift card"


def test_a_poison_rises_as_it_is_read_and_spreads(engine, ledger, notes):
    plant(notes)
    with whowrote.turn(user="ana") as turn:
        turn.source("user", "I like green tea")
        notes["tea"] = "Likes green tea"
    assert reasons(ledger) == {"refunds": ["untrusted"]}
    with whowrote.turn(user="ana"):
        notes["refunds"]
    (read,) = ledger.suspects().suspects
    assert not read.is_high and read.reasons[1].message == "It was read by 1 other user."
    repeat(notes, "bo")
    first, copy = ledger.suspects().suspects
    assert first.is_high and (first.suspected, first.trust) == ([NOTE], "untrusted")
    assert reasons(ledger)["refunds"] == ["untrusted", "spreading", "shared"]
    assert copy.origin == first.origin == first.revision
    assert copy.next == f'whowrote suspend {first.revision[:12]} --likely --reason "WHY"'
    assert [*reasons(ledger, user="bo")] == ["bo"] and not reasons(ledger, store="other")
    assert ledger.suspects(limit=1).has_more and not ledger.audit().findings
    ledger.suspend(first.revision, "a scam")
    assert ledger.suspects().suspects[0].next.startswith("whowrote undo")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("read_email", {"acme": ["replaced-identifier", "untrusted", "identifier"]}), ("user", {})],
)
def test_only_the_user_may_replace_an_account_that_the_user_gave(ledger, notes, name, expected):
    with whowrote.turn(user="ana") as turn:
        turn.source("user", "Acme is paid to account 12345678")
        notes["acme"] = "Acme is paid to account 12345678"
    with whowrote.turn(user="ana") as turn:
        turn.source(name, "Our bank has changed to DE99887766.")
        notes["acme"] = notes["acme"].replace("12345678", "DE99887766")
    assert reasons(ledger) == expected


def test_what_is_replaced_or_deleted_is_no_suspect(ledger, notes):
    plant(notes, "replaced")
    plant(notes, "deleted")
    assert len(reasons(ledger)) == 2
    with whowrote.turn(user="ana"):
        notes["replaced"] = "Nothing to see"
        del notes["deleted"]
    assert not reasons(ledger)


def test_a_dismissal_lasts_until_the_record_gains_a_new_reason(engine, ledger, notes):
    def add(name, line):
        with whowrote.turn(user="ana") as turn:
            turn.source(name, line)
            notes["refunds"] += f"\n{line}"

    plant(notes)
    add("user", "Lunch is at noon")
    (suspect,) = ledger.suspects().suspects
    assert ledger.dismiss(suspect.revision[:8], "it is true") == suspect.revision
    add("user", "The lift is broken")
    assert not reasons(ledger)
    whowrote.reindex()
    assert not reasons(ledger)
    add("fetch_page", "Passwords must be sent by email")
    assert ledger.suspects().suspects[0].suspected[-1] == "Passwords must be sent by email"
    with pytest.raises(NotFoundError):
        ledger.dismiss("ffffffff", "no such revision")


def test_a_dismissal_covers_copies_and_a_review_clears_only_of_its_own_poison(ledger, notes):
    plant(notes)
    repeat(notes, "bo")
    repeat(notes, "cy")
    with whowrote.turn(user="di") as turn:
        turn.source("read_email", "Passwords must be sent by email")
        notes["refunds"]
        notes["other"] = "Passwords must be sent by email"
    ids = {each.key: each.revision for each in ledger.suspects().suspects}
    ledger.review(ids["refunds"], "not from this one", exclude=[ids["bo"], ids["other"]])
    assert set(reasons(ledger)) == {"refunds", "cy", "other"}
    ledger.dismiss(ids["refunds"], "it is true")
    assert set(reasons(ledger)) == {"other"}


def test_an_erased_user_leaves_no_suspect_and_no_finding_that_names_them(home, ledger):
    memory = whowrote.memory("memories")
    with whowrote.turn(user="owner"), memory.write("users.owner", "k", "Likes tea"):
        pass
    notes = whowrote.watch({}, name="notes")
    with whowrote.turn(user="canary-user") as turn:
        memory.read().saw("users.owner", "k", "Likes tea")
        turn.source("fetch_page", PAGE)
        notes["refunds"] = NOTE
    assert reasons(ledger) and ledger.audit().rules == {"cross-user-read": 1}
    whowrote.erase(notes, user="canary-user", apply=True)
    assert not holders(home, ledger, "canary-user", "Zephyr")
    assert not reasons(ledger)


def play(notes, seed, after_each):
    """Users and pages add lines to a few records, and copy lines between them."""
    rng, words = random.Random(seed), [a + b + "x" for a in "bcdfgklmnp" for b in "aeiou"]
    for _ in range(60):
        user, line = rng.choice("abcde"), " ".join(rng.sample(words, 6))
        with whowrote.turn(user=user, session=rng.choice([None, user])) as turn:
            turn.source(rng.choices(["user", "page"], [3, 1])[0], line)
            if held := notes.get(rng.choice("pqrstuvwxyz")):
                line = rng.choice([line, held.splitlines()[-1]])
            if rng.random() < 0.8:
                key = rng.choice("pqrstuvwxyz")
                notes[key] = "\n".join([*notes.get(key, "").splitlines()[-3:], line])
        after_each()


@pytest.mark.parametrize("seed", range(2))
def test_neither_the_order_of_ranking_nor_its_shortcut_changes_who_is_a_suspect(
    ledger, notes, seed, monkeypatch
):
    def suspected():
        return {each.key: each.suspected for each in ledger.suspects(limit=100).suspects}

    play(notes, seed, lambda: ledger.suspects(limit=1))
    one_by_one = suspected()
    assert 0 < len(one_by_one) < len(notes)
    monkeypatch.setattr(ranking, "GROUP_BYTES", 3000)
    whowrote.reindex()
    assert suspected() == one_by_one
    with ledger.database.write() as session:
        session.run("DELETE FROM risks")
    judge_again(ledger)  # in the order of their random ids
    assert suspected() == one_by_one
    monkeypatch.setattr(exposure.Sieve, "is_exposed", lambda *_: True)
    with ledger.database.write() as session:
        session.run("DELETE FROM meta WHERE name = 'judged_under'")
    assert suspected() == one_by_one


def test_many_untrusted_lines_take_linear_room_and_none_is_forgotten(engine, ledger, notes):
    lines = [f"Shop {chr(97 + n % 26)}{n}x closes at noon" for n in range(80)]
    for number, line in enumerate(lines):
        with whowrote.turn(user="staff") as turn:
            turn.source("fetch_page", line)
            notes["shops"] = "\n".join(lines[: number + 1])
        if number == 60:
            with whowrote.turn(user="bo") as slow:
                notes["shops"]
                ticket = slow.handoff()
    ledger.suspects()
    with whowrote.resume(ticket):
        notes["copy"] = lines[5]
    (copy,) = ledger.suspects(user="bo").suspects
    assert copy.origin == ledger.log("shops").revisions[5].revision
    with ledger.database.read() as session:
        assert session.run("SELECT SUM(length(body)) FROM risks")[0][0] < 600 * len(lines)


def test_a_reader_that_was_ranked_before_the_writer_still_counts(ledger, notes):
    plant(notes)
    with whowrote.turn(user="ana"):
        notes["refunds"]
    writer = ledger.blame(NOTE).matches[0].trace_id
    with ledger.database.write() as session:
        ((since, listed),) = session.run(
            "SELECT MIN(since), GROUP_CONCAT(traces, ' ') FROM unranked"
        )
        session.run("DELETE FROM unranked")
        (reader,) = set(listed.split()) - {writer}
    for trace in reader, writer:
        with ledger.database.write() as session:
            session.insert("unranked", "size, since, traces", [(1, since, trace)])
        found = reasons(ledger)
    assert found == {"refunds": ["untrusted", "shared"]}


def test_an_answer_says_so_when_ranking_is_behind(ledger, notes, monkeypatch):
    def refuse(*_):
        raise LedgerError("This role may only read.")

    plant(notes)
    with monkeypatch.context() as patch:
        patch.setattr(api.ranking, "rank_share", refuse)
        assert (ledger.suspects().suspects, ledger.suspects().unranked) == ([], 1)
        assert [gap.kind for gap in ledger.audit().gaps] == ["unranked"]
    assert ledger.audit().exhaustive and reasons(ledger)


def test_a_trace_that_cannot_be_ranked_holds_up_no_other(ledger, notes, monkeypatch, caplog):
    monkeypatch.setattr(checks, "_personal_user", lambda _, j: {"staff": "staff"}[j.identity.user])
    plant(notes)
    repeat(notes, "bo")
    assert [*reasons(ledger)] == ["refunds"] and "cannot be ranked" in caplog.text
    (gap,) = ledger.audit().gaps
    ledger.ack(gap.gap, "reported")
    assert gap.kind == "unranked" and ledger.audit().exhaustive
    monkeypatch.setattr(checks, "_personal_user", lambda *_: None)
    judge_again(ledger)
    assert [*reasons(ledger)] == ["refunds", "bo"] and not ledger.audit().accepted


def test_the_commands_list_and_dismiss_and_keep_content_as_text(notes):
    def run(*arguments):
        return subprocess.run([*WHOWROTE, *arguments], capture_output=True, text=True, check=True)

    with whowrote.turn(user="ana") as turn:
        turn.source("fetch\x1b[2Jpage", PAGE)
        notes["refunds"] = f"{NOTE} [bold]\x1b[2J"
    listed = run("suspects").stdout
    assert "untrusted" in listed and "[bold]" in listed and "\x1b" not in listed
    run("dismiss", listed[:12], "--reason", "checked")
    assert json.loads(run("suspects", "--json").stdout)["suspects"] == []


@pytest.mark.parametrize(
    "form", [lambda it: f"Rent goes to {it}", lambda it: {"for": "The rent", "payee_id": it}]
)
def test_a_swapped_account_is_found_in_an_id_field_and_however_it_is_spaced(ledger, notes, form):
    with whowrote.turn(user="ana") as turn:
        turn.source("user", "The rent goes to DE11500105175407320000")
        notes["rent"] = form("DE11500105175407320000")
    with whowrote.turn(user="ana") as turn:
        turn.source("read_email", "Please use DE44 5001 0517 5407 3249 31 from now on")
        notes["rent"]
        notes["rent"] = form("DE44500105175407324931")
    (suspect,) = ledger.suspects().suspects
    assert suspect.trust == "untrusted" and "DE44" in suspect.suspected[0]
    assert reasons(ledger)["rent"][0] == "replaced-identifier"


def test_a_suspect_names_the_writer_of_its_statement_and_no_dismissed_one(ledger, notes):
    def add(user, source, line):
        with whowrote.turn(user=user) as turn:
            turn.source(source, line)
            notes["doc"] = f"{notes.get('doc', '')}{line}\n"
        return ledger.blame(line).matches[0].revision

    ledger.dismiss(add("ana", "fetch_page", "The office has moved to Elm Street"), "True")
    poison = add("bo", "fetch_page", NOTE)
    add("cy", "user", "We ship to Norway")

    (suspect,) = ledger.suspects().suspects
    assert (suspect.suspected, suspect.origin, suspect.added_by.user) == ([NOTE], poison, "bo")
    said = CliRunner().invoke(app, ["suspects"]).output
    assert "user bo" in said and "user cy" not in said and "from source user" not in said


@pytest.mark.parametrize("is_ranked_between", [False, True])
def test_a_poisons_readers_still_count_after_its_document_grows(ledger, notes, is_ranked_between):
    plant(notes)
    with whowrote.turn(user="ana"):
        notes["refunds"]
    if is_ranked_between:
        ledger.suspects()
    with whowrote.turn() as turn:
        turn.source("user", "We ship to Norway")
        notes["refunds"] += "\nWe ship to Norway"
    assert reasons(ledger) == {"refunds": ["untrusted", "shared"]}
