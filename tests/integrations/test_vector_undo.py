import asyncio

import whowrote
from tests.integrations.drivers import chroma, mem0, qdrant
from whowrote.remedy.undoing import undo
from whowrote.testing.contract import (
    MERGED,
    MONTHLY,
    POISON,
    TEA,
    OnEachDriver,
    play_main_scenario,
)


class TestUndo(OnEachDriver):
    drivers = *chroma.DRIVERS, *qdrant.DRIVERS, *mem0.DRIVERS

    async def test_the_store_is_left_as_if_never_poisoned(self, driver, raw, store, ledger):
        untouched = await driver.open()
        await driver.put(untouched, "a", MONTHLY)
        await driver.put(untouched, "c", TEA)
        await play_main_scenario(driver, store)

        poison = ledger.blame(POISON).matches[0].revision
        done = await asyncio.to_thread(undo, poison, store, apply=True)
        assert done.clean
        assert await driver.dump(raw) == await driver.dump(untouched)
        with whowrote.turn() as later:
            assert await driver.get(store, "a") == MONTHLY
        ledger.require_verified(later.id)

        await asyncio.to_thread(undo, done.turn, store, apply=True)
        assert await driver.get(store, "a") == MERGED
        assert not ledger.audit().findings
