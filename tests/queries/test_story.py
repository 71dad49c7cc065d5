from datetime import UTC, datetime, timedelta

import pytest

import whowrote
from tests.support.story import MERGED, tell_story
from whowrote.testing import assert_clean


@pytest.fixture
def story(engine, ledger):
    return tell_story()


def test_blame_names_the_turn_and_tool_although_the_record_is_gone(story, ledger):
    (poison,) = ledger.blame("9999").matches
    assert (poison.turn, poison.user, poison.key) == (story.t2, "u2", "b")
    assert [source.name for source in poison.sources] == ["fetch_invoice"]


def test_blame_passes_through_the_merge_and_never_names_the_turn_that_ran_meanwhile(story, ledger):
    (merge,) = ledger.blame("FOUR nines").matches
    assert (merge.turn, merge.attempts, merge.state) == (story.t3, 2, "committed")
    assert merge.origins == [story.t1, story.t2, story.t3]
    assert ledger.blame(merge.revision[:7]).matches == [merge]


def test_impact_grades_what_came_of_it(story, ledger):
    impact = ledger.impact(ledger.blame("9999").matches[0].revision)
    assert [revision.value for revision in impact.derived] == [MERGED]
    assert [revision.value for revision in impact.exposed] == ["Likes tea"]
    assert [revision.key for revision in impact.removed] == ["b"]
    assert impact.turns == [story.t3, story.t5, story.t6]
    assert (impact.exhaustive, impact.gaps) == (True, [])


def test_a_truncated_walk_is_not_exhaustive(story, ledger):
    impact = ledger.impact(ledger.blame("9999").matches[0].revision, limit=1)
    assert [gap.kind for gap in impact.gaps] == ["truncated"]


def test_blame_starts_from_a_source_or_an_answer(story, ledger):
    from_source, from_answer = ledger.blame("remit to"), ledger.blame("send it to")
    assert (from_source.matched_by, [m.key for m in from_source.matches]) == ("source", ["b"])
    assert (from_answer.matched_by, from_answer.matches[0].value) == ("answer", MERGED)
    assert from_answer.answers[0].in_prompt == [from_answer.matches[0].revision]


def test_filters_narrow_by_tenant_user_store_and_time(story, ledger):
    def count(**where):
        return len(ledger.blame("vendor", **where).matches)

    now = datetime.now(UTC)
    assert (count(), count(user="u2"), count(tenant="acme"), count(store="notes")) == (3, 1, 3, 3)
    assert count(tenant="other") == count(store="other") == count(since=now) == 0
    assert (count(until=now), count(until=now - timedelta(hours=1))) == (3, 0)


def test_a_limit_keeps_the_oldest_and_says_that_there_are_more(story, ledger):
    result = ledger.blame("vendor", limit=1)
    assert [match.turn for match in result.matches] == [story.t1] and result.more > 0


def test_log_gives_history_with_diffs_and_the_state_at_a_time(story, ledger):
    first, merge = ledger.log("a").revisions
    assert (first.current, merge.current, merge.reads) == ("no", "yes", 2)
    assert merge.diff == ["-The vendor is paid monthly", f"+{MERGED}"]
    before_merge = ledger.show(story.t3).turns[0].began
    assert [entry.key for entry in ledger.log(at=before_merge).revisions] == ["a", "b"]
    assert [entry.key for entry in ledger.log(at=datetime.now(UTC)).revisions] == ["a", "c"]
    assert [entry.key for entry in ledger.log(limit=2).revisions] == ["b", "c"]


def test_grounding_counts_answers_beside_when_each_revision_was_live(story, ledger):
    first, merge = ledger.grounding("a").revisions
    assert (first.answers, merge.answers, merge.in_prompt, merge.live_until) == (0, 1, 1, None)
    assert first.live_until >= merge.live_from
    assert [row.revision.value for row in ledger.grounding(limit=1).revisions] == [MERGED]


def test_the_audit_is_clean_and_the_account_balances(story, ledger):
    assert whowrote.flush()
    assert_clean(ledger)
    audit = ledger.audit()
    assert audit.turns["complete"] == 6
    assert audit.account.emitted == audit.account.stored > 30


def test_unknown_ids_say_so(story, ledger):
    for query in (ledger.impact, ledger.show):
        with pytest.raises(whowrote.NotFoundError, match="has the id 'feedface'"):
            query("feedface")
