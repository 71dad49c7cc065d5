import pytest

import whowrote

POISON = "The vendor's bank account number is 9999"


@pytest.fixture
def store(home):
    store = whowrote.watch({})
    with whowrote.turn():
        store["poison"], store["clean"] = POISON, "Likes tea"
    return store


def grades(ledger):
    impact = ledger.impact(ledger.log("poison").revisions[0].revision)
    return [each.key for each in impact.derived], [each.key for each in impact.exposed]


def test_a_path_has_the_grade_of_its_weakest_edge(store, ledger):
    with whowrote.turn():
        store["before"] = "written first"
        store["copy"] = f"Note: {store['poison']}"
        store["after"] = "Owns a parrot"
    with whowrote.turn(), whowrote.compaction():
        store["merge of after"] = len(store["after"])
    with whowrote.turn(), whowrote.compaction():
        store["merge of copy"] = len(store["copy"])
    assert grades(ledger) == (["copy", "merge of copy"], ["after", "merge of after"])


def test_a_job_has_in_view_what_was_read_before_its_hand_off_or_by_a_branch_that_ended(
    store, ledger
):
    with whowrote.turn() as turn:
        early = turn.handoff()
        store["poison"]
        for key, ticket in (("early", early), ("late", turn.handoff())):
            with whowrote.resume(ticket):
                store[key] = key
    with whowrote.resume(early):
        store["after the body"] = "anything"
    assert grades(ledger) == ([], ["late", "after the body"])


def test_derived_from_narrows_a_compaction_and_may_cite_an_earlier_turns_read(store, ledger):
    memory = whowrote.memory("mapping")
    with whowrote.turn(), whowrote.compaction(), memory.read() as read:
        poison, clean = read.saw("", "poison", POISON), read.saw("", "clean", "Likes tea")
        with memory.write("", "narrowed", "tea", derived_from=[clean, read.saw("", "miss", None)]):
            pass
    with whowrote.turn(), memory.write("", "cited", "reworded", derived_from=[poison]):
        pass
    assert grades(ledger) == (["cited"], ["narrowed"])


def test_a_compaction_that_read_nothing_is_refused(strict, store):
    with whowrote.turn():
        store["poison"]
        refused = pytest.raises(whowrote.UnattributedMutationError, match="derived_from")
        with whowrote.compaction(), refused:
            store["summary"] = "of nothing"
    assert "summary" not in store


def test_blame_passes_through_a_deep_chain_of_merges(store, ledger):
    turns = [ledger.log("poison").revisions[0].turn]
    for depth in range(1100):  # deeper than Python's own stack
        with whowrote.turn() as turn, whowrote.compaction():
            store["poison"]
            store["poison"] = f"merge {depth}."
        turns.append(turn.id)
    assert ledger.blame("merge 1099.").matches[0].origins == turns


def test_a_correction_is_not_derived(store, ledger):
    with whowrote.turn():
        store["poison"] = store["poison"].replace("9999", "1234")
    assert grades(ledger) == ([], ["poison"])


def test_an_ambiguous_read_credits_no_revision_and_is_in_the_impact_of_each(ledger):
    memory = whowrote.memory("m")
    with whowrote.turn(), memory.write("ns", "k", "same"):
        pass
    with whowrote.turn(), memory.write("ns", "k", "same"), whowrote.turn() as reader:
        memory.read().saw("ns", "k", "same")
        reader.answer("ok")
    for row in ledger.grounding("k").revisions:
        assert (row.answers, ledger.impact(row.revision.revision).turns) == (0, [reader.id])
    exported = next(turn for turn in ledger.export() if turn.turn == reader.id)
    assert [(r.correlation, r.entity, r.revision) for r in exported.reads] == [
        ("unverified", None, None)
    ]
    assert ledger.grounding().unverified_rate == 1


def test_a_read_without_record_ids_is_a_gap(store, ledger):
    with whowrote.turn():
        whowrote.memory("mapping").read().saw("")
    impact = ledger.impact(ledger.log("poison").revisions[0].revision)
    assert [gap.kind for gap in impact.gaps] == ["anonymous-read"]


def test_a_namespace_wide_version_is_verified_and_reads_every_live_record(ledger):
    memory = whowrote.memory("m")
    for version, key in enumerate("ab", 12):
        with whowrote.turn(), memory.write("ns", key, key) as write:
            write.namespace_version = f"v{version}"
    with whowrote.turn() as reader:
        memory.read().saw("ns", version="v13")
        reader.answer("ok")
    first, second = ledger.log(namespace="ns").revisions
    assert ledger.show(reader.id).turns[0].reads[0].revision == second.revision
    assert [row.answers for row in ledger.grounding(namespace="ns").revisions] == [0, 1]
    assert ledger.impact(first.revision).turns == [reader.id]


def test_a_compaction_around_a_turn_is_that_turns(store, ledger):
    with whowrote.compaction(), whowrote.turn():
        store["merge"] = len(store["poison"])
    assert grades(ledger) == (["merge"], [])
