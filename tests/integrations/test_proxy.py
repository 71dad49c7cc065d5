import asyncio
import copy
import inspect
import pickle

import pytest

import whowrote
from tests.support.trail import states
from whowrote.integrations.common.attempts import together
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.proxy import Proxy, operation
from whowrote.integrations.common.steps import wait


class Shelf:
    label = "plain"

    def put(self, key, value=1, *, fails=False):
        if fails:
            raise LookupError(key)
        return key, value

    def __enter__(self):
        return self

    def __exit__(self, *_):
        return None


class AsyncShelf(Shelf):
    async def put(self, key, value=1, *, fails=False):
        await asyncio.sleep(0)
        return super().put(key, value, fails=fails)


class Doubling(Proxy):
    @operation
    def put(self, call):
        try:
            return (yield call(value=2 * call["value"]))
        except LookupError:
            return "caught"


def test_a_stand_in_passes_for_the_original_and_is_never_lost():
    shelf = Shelf()
    proxy = Doubling(shelf)
    proxy.label = "changed"

    assert isinstance(proxy, Shelf) and proxy == shelf and shelf.label == "changed"
    assert list(inspect.signature(proxy.put).parameters) == ["key", "value", "fails"]
    with proxy as entered:
        assert entered is copy.deepcopy(proxy) is copy.copy(proxy) is proxy
    with pytest.raises(TypeError, match="in each process"):
        pickle.dumps(proxy)


async def test_one_body_serves_a_sync_and_an_async_method():
    now, later = Doubling(Shelf()), Doubling(AsyncShelf())

    assert inspect.iscoroutinefunction(later.put) and not inspect.iscoroutinefunction(now.put)
    assert now.put("a") == await later.put("a") == wait(later.put(key="a")) == ("a", 2)
    assert now.put("a", 3, fails=True) == await later.put("a", 3, fails=True) == "caught"


@pytest.mark.parametrize(("args", "kwargs"), [((), {}), (("a", 1, 2), {}), (("a",), {"key": "b"})])
def test_a_malformed_call_is_a_type_error(args, kwargs):
    with pytest.raises(TypeError):
        Doubling(Shelf()).put(*args, **kwargs)


def test_a_method_that_the_table_leaves_out_is_named():
    assert Methods(neither="label").unclassified(Shelf) == {"put"}


def test_every_value_of_a_refused_batch_is_journalled(home, evidence):
    memory = whowrote.memory("notes")
    attempts = [memory.write("", key, "text") for key in "ab"]
    with pytest.raises(whowrote.UnattributedMutationError), together(attempts):
        pytest.fail("the store was called")

    assert states(evidence) == [("a", "put", "refused"), ("b", "put", "refused")]


def test_one_refusal_aborts_the_rest_of_its_batch(home, evidence):
    memory = whowrote.memory("notes")
    attempts = [memory.delete("", "a"), memory.write("", "b", "made from nothing")]
    refused = pytest.raises(whowrote.UnattributedMutationError)
    with whowrote.turn(), whowrote.compaction(), refused, together(attempts):
        pytest.fail("the store was called")

    assert states(evidence) == [("a", "delete", "aborted"), ("b", "put", "refused")]
