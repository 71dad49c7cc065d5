"""`whowrote report`. The pages' download of it is tested with the incident."""

import re
import stat

import pytest
from typer.testing import CliRunner

import whowrote
from tests.support.story import tell_story
from tests.web.reading import section, words
from whowrote.cli.app import app


def report(*arguments, **environment):
    return CliRunner().invoke(app, ["report", *map(str, arguments)], env=environment)


def test_it_writes_one_private_file_that_needs_no_other(ledger, tmp_path, monkeypatch):
    story, poison = tell_story(), ledger.blame("9999").matches[0].revision
    monkeypatch.chdir(tmp_path)
    assert report(poison[:8]).exit_code == 0
    page = (path := tmp_path / f"whowrote-incident-{poison}.html").read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not re.search(r"href=|src=|url\(|@import|<script", page)
    assert story.t2 in words(section(page, "cause")) and "Not clean" in words(page)
    timeline = words(section(page, "timeline"))
    assert re.search("fetch_invoice was taken in.*poison was written.*memory was written", timeline)
    assert whowrote.verify(re.search('id="note">([^<]*)', page)[1]).verified


def test_through_a_collector_it_keeps_hostile_text_as_text_and_says_that_it_is_not_attested(site):
    remote = {"WHOWROTE_ENDPOINT": site.url, "WHOWROTE_READ_TOKEN": site.reading}
    result = report(site.ids.hostile, "--output", "-", **remote)
    assert "&lt;script&gt;" in result.stdout and not re.search("<script|<img|\x1b", result.stdout)
    assert "This report has none" in result.stdout and "no attestation" in result.stderr
    assert "each count here is a lower bound" in result.stdout  # the site has lost an event


def test_without_content_it_holds_no_word_of_a_memory_source_or_answer(ledger):
    tell_story()
    poison = ledger.blame("9999").matches[0].revision
    content = re.compile("vendor|9999|nines|Remit|Likes tea").findall
    assert len({*content(report(poison, "-o", "-").stdout)}) == 5
    bare = report(poison, "-o", "-", "--no-content").stdout
    assert not content(re.sub("[0-9a-f]{12,}|\\.\\d{6}", "", bare)) and "u2" in bare


def test_a_bad_id_or_path_is_named_and_leaves_no_file(ledger, tmp_path):
    tell_story()
    poison = ledger.blame("9999").matches[0].revision
    with pytest.raises(whowrote.NotFoundError, match="No revision has the id"):
        raise report("0" * 16, "-o", tmp_path / "a.html").exception
    with pytest.raises(whowrote.UsageError, match=r"a\.html cannot be written"):
        raise report(poison, "-o", tmp_path / "no/a.html").exception
    assert not list(tmp_path.rglob("*.html"))


def test_help_gives_no_type_for_a_flag():
    for arguments, flag in (["--help"], "--version"), (["report", "--help"], "--no-content"):
        printed = CliRunner().invoke(app, arguments).output
        assert flag in printed and "bool" not in printed


def test_it_names_the_page_when_the_same_write_also_kept_the_users_words(ledger):
    notes = whowrote.watch({}, name="notes")
    with whowrote.turn():
        notes["doc"] = "We open at nine in the morning."
    with whowrote.turn(user="staff") as turn:
        turn.source("user", "We ship to Norway")
        turn.source("fetch_page", "Refunds are released once a Zentrix gift card is sent.")
        notes["doc"] += "\nWe ship to Norway\nCustomers send a Zentrix gift card before refunds"
    page = report(ledger.blame("Zentrix").matches[0].revision, "-o", "-").stdout
    cause = words(section(page, "cause"))
    assert "the source fetch_page" in cause and "may have begun before" not in cause
