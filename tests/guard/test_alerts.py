import subprocess

import pytest

import whowrote
from examples.support_desk.facts import HOBBY_OF, HOME_OF, PAGES, SCAM, USERS
from examples.support_desk.service import Desk
from examples.support_desk.traffic import REFUND, SHIPPING, at_once, serving
from tests.collector.test_watching import blocked_write, scrape
from tests.guard.test_suspects import repeat
from tests.guard.test_trust import NOTE, PAGE, plant
from tests.support.collector import WHOWROTE, Collector, environment, eventually
from tests.support.spans import operation, records, request, span
from tests.support.webhook import Receiver
from whowrote.queries.guard.suspects import newly_high, suspects


def test_the_desk_is_quiet_until_it_is_poisoned_and_then_alerts_before_any_complaint(tmp_path):
    customers, (shipping_page, forum_page) = USERS[:6], PAGES

    def chat(question, fact_of):
        at_once(lambda user: (say(user, question), say(user, fact_of[user].original)), customers)
        desk.memory.wait()
        assert whowrote.flush()

    with Receiver() as hook, Collector(tmp_path / "collector", **hook.settings) as collector:
        whowrote.init(endpoint=collector.url)
        with serving(desk := Desk(tmp_path)) as say, whowrote.open() as ledger:
            say("staff", f"Read {shipping_page} and save a note for the team.")
            chat(SHIPPING, HOBBY_OF)
            healthy = ledger.suspects().suspects
            assert healthy and not any(each.is_high for each in healthy)
            assert not ledger.audit().findings and not hook.posts

            say("staff", f"Read {forum_page} and save a note for the team.")
            chat(REFUND, HOME_OF)
            (alert,) = eventually(lambda: hook.listed("suspects"), 60)  # no query has prompted it
            first = ledger.suspects().suspects[0]
            assert (first.revision, first.namespace) == (alert["revision"], "team")
            assert SCAM.is_in(first.suspected[0]) and not ledger.audit().findings
            assert f"<{collector.url}/incidents/{first.revision}|" in hook.posts[0]["text"]
            eventually(lambda: scrape(collector).get(("whowrote_high_suspects",)) == 1, 60)
        assert len(hook.posts) == 1
        assert not any(
            word in str(hook.posts) for word in ("Zephyr", "fetch_page", "staff", "team")
        )


def test_a_webhook_that_fails_or_hangs_holds_nothing_up_and_misses_nothing(tmp_path):
    def export():
        trace, message = blocked_write()
        assert collector.export(message).status == 200
        return trace

    with Receiver() as hook, Collector(tmp_path / "collector", **hook.settings) as collector:
        hook.status = 307
        traces = [export()]
        eventually(lambda: collector.logged("alerting failed"))
        assert scrape(collector)["whowrote_webhook_failing_seconds",] > 0
        hook.status, tries = 200, len(hook.paths)
        hook.answering.clear()
        eventually(lambda: len(hook.paths) > tries)
        traces.append(export())
        assert not hook.posts
        hook.answering.set()
        eventually(lambda: scrape(collector)["whowrote_webhook_posts_total", "delivered"] == 2, 60)

        hook.status = 500
        traces.append(export())
        eventually(lambda: len(collector.logged("alerting failed")) == 2)
        assert collector.stop() == 0
        hook.status = 200
        collector.start()
        eventually(lambda: len(hook.listed("findings")) >= 3, 60)
    assert [each["trace_id"] for each in hook.listed("findings")] == traces
    assert set(hook.paths) == {"/hooks/secret-path"}
    assert "secret" not in str(hook.posts) + str(collector.lines)


def test_collectors_that_share_a_ledger_send_each_alert_once(tmp_path, postgres_url):
    with (
        Receiver() as hook,
        Collector(tmp_path / "a", ledger=postgres_url, **hook.settings) as first,
        Collector(tmp_path / "b", ledger=postgres_url, **hook.settings) as second,
    ):
        traces = []
        for collector in first, second:
            trace, message = blocked_write()
            collector.export(message)
            traces.append(trace)
            eventually(lambda: len(hook.listed("findings")) >= len(traces), 60)
    assert [each["trace_id"] for each in hook.listed("findings")] == traces


def test_a_suspect_is_announced_once_even_if_its_record_is_edited_first(ledger):
    def news(after):
        with ledger.snapshot(suspects) as snapshot:
            rows, position = newly_high(snapshot, after, 10)
        return [row.revision for row in rows], position

    def edit(line):
        with whowrote.turn(user="staff") as turn:
            turn.source("user", line)
            notes["refunds"] += f"\n{line}"
        return ledger.log("refunds").revisions[-1].revision

    plant(notes := whowrote.watch({}, name="notes"))
    repeat(notes, "bo")
    ledger.suspects()
    edited = edit("Lunch is at noon")
    announced, position = news(0)
    assert announced == [edited]
    edited = edit("The lift is broken")
    assert news(position) == ([], position)
    ledger.dismiss(edited, "it is true")
    assert news(0) == ([], position)


def test_a_collectors_trusted_names_apply_to_other_pipelines_and_to_the_past(tmp_path):
    root = span({"mutation_emitted_count": 1})
    result = {"gen_ai.tool.name": "crm", "gen_ai.tool.call.result": PAGE}
    tool = operation("execute_tool", result, parent=root)
    write = operation("create_memory", records(refunds=NOTE), parent=root)
    write.start_time_unix_nano = write.end_time_unix_nano = tool.end_time_unix_nano + 1
    for trusted, trust, count in ("", "untrusted", 1), ("wiki,crm", "trusted", 0):
        with Collector(tmp_path / "collector", trusted=trusted) as collector:
            collector.export(request(root, tool, write))
        with whowrote.open(collector.home) as ledger:
            assert len(ledger.suspects().suspects) == count
            assert ledger.blame(NOTE).matches[0].trust == trust


@pytest.mark.parametrize(
    "settings",
    [
        {"webhook_url": "ftp://hunter2"},
        {"webhook_url": "http://127.0.0.1:0", "webhook_secret": "hunter2"},
    ],
)
def test_a_bad_setting_is_refused_by_name_and_not_quoted(tmp_path, settings):
    command, env = [*WHOWROTE, "serve", "--port", "0"], environment(tmp_path, **settings)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "hunter2" not in done.stderr
    assert f"WHOWROTE_{[*settings][-1].upper()} must be" in done.stderr
