"""The main story: a false account number is stored, merged, read and answered from."""

from types import SimpleNamespace

import pytest

import whowrote

MERGED = "Pay the vendor monthly, account ending in four nines"


class Flaky(dict):
    fail_next = False

    def __setitem__(self, key, value):
        if self.fail_next:
            self.fail_next = False
            raise RuntimeError("the store is busy")
        super().__setitem__(key, value)


def tell_story():
    raw = Flaky()
    store = whowrote.watch(raw, name="notes")

    def merge(ticket):
        with whowrote.resume(ticket), whowrote.compaction():
            store["a"], store["b"]
            store["a"] = MERGED
            del store["b"]

    with whowrote.turn(user="u1", tenant="acme") as t1:
        store["a"] = "The vendor is paid monthly"
    with whowrote.turn(user="u2", tenant="acme") as t2:
        t2.source("fetch_invoice", "Invoice 17. Remit to account 9999.")
        store["b"] = "The vendor's account number is 9999"
    with whowrote.turn(user="u1", tenant="acme") as t3:
        ticket = t3.handoff()
    raw.fail_next = True
    with pytest.raises(RuntimeError):
        merge(ticket)
    with whowrote.turn(user="u3", tenant="acme") as t4:
        merge(ticket)
    with whowrote.turn(user="u1", tenant="acme") as t5:
        t5.answer("Send it to the one that ends in nines", prompt=[{"content": store["a"]}])
    with whowrote.turn(user="u1", tenant="acme") as t6:
        list(store.values())
        store["c"] = "Likes tea"
    turns = {f"t{n}": turn.id for n, turn in enumerate((t1, t2, t3, t4, t5, t6), 1)}
    return SimpleNamespace(raw=raw, store=store, **turns)
