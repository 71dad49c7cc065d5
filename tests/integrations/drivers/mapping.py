import copy
import shelve
from collections import UserDict
from contextlib import contextmanager
from dbm import dumb

from whowrote.testing import Driver


class Lockable(UserDict):
    is_locked = False

    def __setitem__(self, key, value):
        if self.is_locked:
            raise PermissionError("read-only")
        super().__setitem__(key, value)


class MappingDriver(Driver):
    def open(self):
        return Lockable()

    def put(self, store, key, text):
        store[key] = {"text": text}

    def get(self, store, key):
        return store.get(key, {}).get("text")

    def search(self, store, words):
        return [value["text"] for value in store.values()]

    def delete(self, store, key):
        del store[key]

    def misuse(self, store):
        del store["never stored"]

    def dump(self, store):
        return copy.deepcopy(store.data)

    @contextmanager
    def failing(self, store):
        store.is_locked = True
        try:
            yield
        finally:
            store.is_locked = False


class ShelfDriver(MappingDriver):
    threads = False

    def open(self):
        return self.stack.enter_context(shelve.Shelf(dumb.open(str(self.new_path()))))

    def dump(self, store):
        return dict(store.dict)

    @contextmanager
    def failing(self, store):
        store.sync()
        writable = store.dict
        with dumb.open(writable._datfile.removesuffix(b".dat"), "r") as store.dict:
            try:
                yield
            finally:
                store.dict = writable


DRIVERS = [MappingDriver, ShelfDriver]
