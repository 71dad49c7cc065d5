"""Runs whowrote's contract suite on the adapter. Install it first, and have `redis-server`."""

import subprocess
import time
from contextlib import contextmanager

import redis

from whowrote.testing import Contract, Driver


class RedisDriver(Driver):
    def open(self):
        socket = self.new_path()
        command = ["redis-server", "--port", "0", "--unixsocket", socket.name, "--save", ""]
        server = subprocess.Popen(command, cwd=socket.parent, stdout=subprocess.DEVNULL)
        self.stack.enter_context(server)
        self.stack.callback(server.terminate)
        while server.poll() is None and not socket.exists():
            time.sleep(0.01)
        client = redis.Redis(unix_socket_path=str(socket), decode_responses=True)
        return self.stack.enter_context(client)

    def put(self, store, key, text):
        return store.set(key, text)

    def get(self, store, key):
        return store.get(key)

    def search(self, store, words):
        return store.mget(sorted(store.keys()))

    def delete(self, store, key):
        return store.delete(key)

    def misuse(self, store):
        store.set("key", None)

    def dump(self, store):
        return {key: store.get(key) for key in store.scan_iter()}

    @contextmanager
    def failing(self, store):
        store.config_set("min-replicas-to-write", 1)
        try:
            yield
        finally:
            store.config_set("min-replicas-to-write", 0)


class TestContract(Contract):
    drivers = (RedisDriver,)
