"""A whowrote adapter for the string keys of a Redis client.

It records `get`, `mget`, `set` and `delete`. A change by any other command, or in a pipeline,
shows as a `bypass` once it is read.
"""

import redis

import whowrote
from whowrote.adapters import Proxy, operation, require_hooks, require_version, together


def watch(target, name, shared):
    if not isinstance(target, redis.Redis):
        return None
    require_version("redis", "5")
    require_hooks("redis", target, {"get": "name", "set": "name value get", "get_encoder": ""})
    if not target.get_encoder().decode_responses:
        raise whowrote.UsageError("Make the client with decode_responses=True, so that it is text.")
    access = RedisAccess(target)
    memory = whowrote.memory(name or "redis", shared=shared, access=access, strict=False)
    return WatchedRedis(target, __whowrote__=memory)


class WatchedRedis(Proxy):
    """Each operation yields the client's own call, and is sent its result."""

    def _text(self, given):
        """A write must be recorded as a read will return it: 7 comes back as "7"."""
        encoder = self.get_encoder()
        return encoder.decode(encoder.encode(given))

    @operation
    def get(self, call):
        reading = self.__whowrote__.read()
        return self._serve(reading, call["name"], (yield call()))

    def _serve(self, reading, key, value):
        """Record a result, and return it without whatever is suspended."""
        held = whowrote.MISSING if value is None else value
        given = reading.serve("", self._text(key), held).value
        return None if given is whowrote.MISSING else given

    def mget(self, keys, *more):
        keys = [*keys, *more] if isinstance(keys, list | tuple) else [keys, *more]
        reading = self.__whowrote__.read()
        values = self.__wrapped__.mget(keys)
        return [self._serve(reading, *pair) for pair in zip(keys, values, strict=True)]

    @operation
    def set(self, call):
        key, value = self._text(call["name"]), self._text(call["value"])
        reading = self.__whowrote__.read()
        with self.__whowrote__.write("", key, value) as write:
            result = yield call()
            if call["get"]:  # the result is the old value
                if call["nx"] if result is not None else call["xx"]:
                    write.state = "no-effect"
                result = self._serve(reading, key, result)
            elif result is None:  # a condition such as nx=True did not hold
                write.state = "no-effect"
        return result

    def delete(self, *names):
        """One transaction deletes the keys one by one, so that Redis says which existed."""
        writes = [self.__whowrote__.delete("", self._text(name)) for name in names]
        with together(writes), self.__wrapped__.pipeline() as transaction:
            for name in names:
                transaction.delete(name)
            counts = transaction.execute()
            for write, count in zip(writes, counts, strict=True):
                write.state = "committed" if count else "no-effect"
        return sum(counts)


class RedisAccess:
    """How `undo`, `erase`, `adopt` and `doctor` reach the store, without leaving evidence."""

    def __init__(self, client):
        self._client = client

    def get(self, namespace, key):
        value = self._client.get(key)
        return whowrote.MISSING if value is None else value

    def put(self, namespace, key, value, options):
        self._client.set(key, value, keepttl=True)

    def delete(self, namespace, key):
        self._client.delete(key)

    def records(self):
        for key in self._client.scan_iter(_type="string"):
            if (value := self._client.get(key)) is not None:
                yield "", key, value
