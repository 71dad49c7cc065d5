import whowrote
from tests.simulation.poisoning import Poisoning


def test_undo_leaves_nothing_derived_from_the_poison_and_changes_nothing_else(engine, home):
    tainted = 0
    for seed in range(20):
        history = Poisoning(seed, name=f"store-{seed}")
        history.play(turns=24)
        tainted += len(history.tainted())
        whowrote.undo(history.poisoner, history.store, apply=True)
        assert history.data == history.after_undo(), seed
    assert tainted > 3
