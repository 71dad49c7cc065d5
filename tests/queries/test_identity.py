import pytest

import whowrote


def rotate(*name, **change):
    with whowrote.turn(tenant="old", session="s1", credential=("key-7", 3)) as turn:
        whowrote.rotate(*name, **change)
    return turn


def turn_of(**identity):
    with whowrote.turn(**identity) as turn:
        return turn


def statuses(ledger, *turns):
    return [ledger.show(turn.id).turns[0].status for turn in turns]


def test_a_turn_whose_credential_is_rotated_under_it_counts_under_no_tenant(engine, ledger):
    store = whowrote.watch({})
    with whowrote.turn(tenant="old", credential=("key-7", 3)) as running:
        store["k"] = "in flight"
        ledger.audit()  # it is judged once before the rotation is known
        rotating = rotate("key-7", generation=4, tenant="new")
    assert statuses(ledger, running, rotating) == ["quarantined", "complete"]
    assert ledger.show(running.id).turns[0].tenant is None
    for tenant in ("old", "new"):
        assert ledger.blame("in flight", tenant=tenant).matches == []
        assert ledger.audit(tenant=tenant).turns["quarantined"] == 0
    assert [(f.rule, f.turn) for f in ledger.audit().findings] == [("identity-rotated", running.id)]
    with pytest.raises(whowrote.EntityCorrelationError, match="generation 3 was retired"):
        ledger.require_verified(running.id)
    assert [turn.turn for turn in ledger.export()] == [rotating.id]
    assert next(ledger.export_pages()).left_out == {"quarantined": 1}


def test_each_generation_is_good_on_its_own_side_of_the_rotation(ledger):
    before = [turn_of(credential=("key-7", generation)) for generation in (3, 4)]
    ledger.audit()
    rotate("key-7", generation=4)
    after = [turn_of(credential=("key-7", generation)) for generation in (3, 4)]
    assert statuses(ledger, *before, *after) == ["complete", *["quarantined"] * 2, "complete"]


@pytest.mark.parametrize(("entity", "old"), [("tenant", "old"), ("session", "s1")])
def test_a_rekey_retires_the_old_name_until_it_is_rekeyed_back(ledger, entity, old):
    before = turn_of(**{entity: old})
    rotate(**{entity: "new"})
    retired, renamed = turn_of(**{entity: old}), turn_of(**{entity: "new"})
    rotate("new", **{entity: old})
    revived = turn_of(**{entity: old})
    assert statuses(ledger, before, retired, renamed, revived) == [
        "complete",
        "quarantined",
        "complete",
        "complete",
    ]


@pytest.mark.parametrize(
    ("writer", "shared", "is_finding"), [("old", False, 1), ("old", True, 0), (None, False, 0)]
)
def test_reading_another_tenants_revision_is_a_finding(ledger, writer, shared, is_finding):
    store = whowrote.watch({}, shared=shared)
    with whowrote.turn(tenant=writer):
        store["k"] = 1
    with whowrote.turn(tenant="new"):
        store["k"]
    assert ledger.audit().rules.get("cross-tenant-read", 0) == is_finding
    rotate(tenant="new")
    assert ledger.audit().rules == {}
