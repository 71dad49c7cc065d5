"""A watched dict does what a plain one does, and every value that leaves it is a recorded read."""

import copy
import dataclasses
import json
import pickle
import pprint
import sys
from collections import ChainMap, OrderedDict, UserDict, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial, singledispatch
from pkgutil import resolve_name
from typing import Any

import jinja2
import msgspec
import orjson
import ormsgpack
import pydantic
import pytest
import yaml
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fastapi.testclient import TestClient
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import whowrote
from whowrote.evidence.content import canonical
from whowrote.testing import assert_clean
from whowrote.testing.contract import POISON, TEA


class Notes(dict):
    pass


class Typed(pydantic.BaseModel):
    notes: dict[str, str]


class Loose(pydantic.BaseModel):
    notes: Any


class Fields(pydantic.BaseModel):
    good: str
    bad: str = ""


@dataclasses.dataclass
class State:
    notes: dict


@singledispatch
def dispatched(value):
    return None


dispatched.register(dict, lambda value: sorted(value.items()))


def matched(store):
    match store:
        case dict({"good": good, **others}):
            return good, others


def responses(store):
    app = FastAPI()
    app.get("/plain")(lambda: store)
    app.get("/nested")(lambda: {"notes": store})
    app.get("/typed", response_model=dict[str, str])(lambda: store)
    app.get("/any", response_model=dict[str, Any])(lambda: {"notes": store})
    app.get("/model", response_model=Fields)(lambda: store)
    app.get("/response")(lambda: JSONResponse(store))
    client = TestClient(app)
    paths = "plain", "nested", "typed", "any", "model", "response"
    return [client.get(f"/{path}").json() for path in paths]


def checkpointed(store):
    builder = StateGraph(State).add_node("load", lambda _: {"notes": store}).add_edge(START, "load")
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    graph.invoke({"notes": {}}, config)
    return graph.get_state(config).values


USES = {
    "dumps": json.dumps,
    "dumps, nested": lambda store: json.dumps([{"notes": store}], sort_keys=True),
    "dumps, indented": partial(json.dumps, indent=2),
    "dumps, with a default": lambda store: json.dumps([store, int], default=str),
    "orjson": lambda store: orjson.dumps([store], option=orjson.OPT_SORT_KEYS),
    "orjson, with a default": lambda store: orjson.dumps([store, int], default=str),
    "orjson, by position": lambda store: orjson.dumps([store, int], str, orjson.OPT_INDENT_2),
    "ormsgpack": lambda store: ormsgpack.packb(State(store)),
    "msgspec": lambda store: msgspec.json.encode(store, order="sorted"),
    "msgspec, with a hook": lambda store: msgspec.msgpack.encode([store, int], enc_hook=str),
    "msgspec, to builtins": lambda store: msgspec.to_builtins(State(store)),
    "checkpointer": checkpointed,
    "yaml": partial(yaml.dump, width=500),
    "copy": lambda store: store.copy(),
    "copy.copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda store: pickle.loads(pickle.dumps(store)),
    "or": lambda store: store | {"more": 1},
    "or, reflected": lambda store: {"more": 1} | store,
    "or, with itself": lambda store: store | store,
    "unpacked": lambda store: {**store},
    "keywords": lambda store: (lambda **given: given)(**store),
    "dict": dict,
    "chained": lambda store: dict(ChainMap({}, store)),
    "equal": lambda store: [store == {"good": TEA}, store != {"good": TEA, "bad": POISON}],
    "repr": repr,
    "pprint": partial(pprint.pformat, sort_dicts=False, width=500),
    "views": lambda store: [repr(list(reversed(view))) for view in (store.keys(), store.items())],
    "values": lambda store: [list(reversed(store.values())), POISON in store.values()],
    "match": matched,
    "singledispatch": dispatched,
    "asdict": lambda store: dataclasses.asdict(State(store)),
    "jinja": lambda store: jinja2.Template("{{ notes | tojson }}").render(notes=store),
    "pydantic, typed": lambda store: Typed(notes=store).model_dump_json(),
    "pydantic, any": lambda store: Loose(notes=store).model_dump_json(),
    "pydantic, dumped": lambda store: Loose(notes=store).model_dump(),
    "pydantic, validated": Fields.model_validate,
    "fastapi": responses,
    "stored": lambda store: canonical({"notes": store}),
}
KINDS = {"dict": dict, "ordered": OrderedDict, "default": partial(defaultdict, str), "own": Notes}


def filled(kind):
    store = whowrote.watch(kind())
    with whowrote.turn():
        store["good"] = TEA
    with whowrote.turn():
        store["bad"] = POISON
    return store


def same(found, expected):
    return type(found) is type(expected) and found == expected


def test_each_use_gives_what_a_plain_dict_gives_and_is_a_read(ledger):
    store, turns = filled(dict), {}
    for name, use in USES.items():
        with whowrote.turn() as turns[name]:
            assert same(use(store), use({"good": TEA, "bad": POISON})), name

    for name, turn in turns.items():
        reads = ledger.show(turn.id).turns[0].reads
        assert {read.key for read in reads if read.correlation == "verified"} == {"good", "bad"}, (
            name
        )
    assert_clean(ledger)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_no_use_hands_over_a_suspended_value(kind, ledger):
    store = filled(kind)
    ledger.suspend(ledger.blame(POISON).matches[0].revision, "It is false")
    whowrote.runtime.reset()

    for name in USES.keys() - {"equal"}:
        shown = repr(USES[name](store))
        assert TEA in shown and POISON not in shown, name


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_dict_and_its_copies_keep_their_class(kind, home):
    plain, store = kind(good=TEA, bad=POISON), filled(kind)

    assert isinstance(store, type(plain))
    for name in "copy", "copy.copy", "deepcopy", "pickle", "or", "or, reflected", "repr", "dumps":
        assert same(USES[name](store), USES[name](plain)), name


def test_safe_yaml_takes_it(home):
    store = filled(dict)

    assert yaml.safe_load(yaml.safe_dump([store])) == [{"good": TEA, "bad": POISON}]


def test_a_view_prints_as_a_plain_one_and_its_keys_show_no_value(home):
    plain, store = {"good": TEA, "bad": POISON}, filled(dict)

    for view in "keys", "values", "items":
        assert repr(getattr(store, view)()) == repr(getattr(plain, view)())
    assert store.keys() - {"bad"} == {"good"} and ("good", TEA) in store.items()


def test_a_library_that_reads_a_dicts_table_refuses_it_and_never_sees_it_empty(home):
    with pytest.raises(TypeError, match="WatchedDict"):
        msgspec.json.Encoder().encode(filled(dict))
    with pytest.raises(TypeError, match="not JSON serializable"):
        json.dumps(object())


@pytest.mark.parametrize("name", ["orjson:dumps", "ormsgpack:packb", "msgspec.json:encode"])
def test_a_wrapped_serialiser_is_otherwise_as_it_was(name, home):
    filled(dict)
    wrapped = resolve_name(name)

    class Codec:
        encode = wrapped

    assert Codec().encode([1]) == wrapped.__wrapped__([1])
    assert pickle.loads(pickle.dumps(wrapped)) is wrapped
    with pytest.raises(TypeError) as plain:
        wrapped.__wrapped__([object()])
    with pytest.raises(plain.type, match=str(plain.value)):
        wrapped([object()])
    with pytest.raises(TypeError):
        wrapped({object(): 1})


@pytest.mark.parametrize("beside", ["", {1: 2}, "\ud800"], ids=["text", "int key", "surrogate"])
def test_a_value_may_refer_back_to_its_store(beside, ledger):
    store = filled(dict)
    with whowrote.turn() as turn:
        store["one"], store["other"] = [beside, State(store)], [beside, State(store)]
        assert store["one"][1].notes is store

    assert [write.state for write in ledger.show(turn.id).turns[0].writes] == ["committed"] * 2


def test_an_attribute_is_set_on_the_dict_itself(home):
    store = filled(KINDS["default"])
    store.default_factory = None

    with pytest.raises(KeyError):
        store["other"]


def test_what_a_subclass_stores_for_a_missing_key_is_a_write(ledger):
    class Cache(dict):
        def __missing__(self, key):
            return self.setdefault(key, TEA)

    with whowrote.turn() as turn:
        assert whowrote.watch(Cache())["drink"] == TEA

    assert ledger.blame(TEA).matches[0].turn == turn.id


def test_another_mapping_is_still_watched_after_pickling_as_it_may_be_shared(ledger):
    store = pickle.loads(pickle.dumps(whowrote.watch(UserDict())))
    with whowrote.turn() as turn:
        store["drink"] = TEA

    assert isinstance(store, UserDict) and not isinstance(store, dict)
    assert ledger.blame(TEA).matches[0].turn == turn.id


def test_what_is_one_step_on_a_plain_dict_is_safe_in_threads(home):
    store, groups = whowrote.watch({}), whowrote.watch(defaultdict(list), name="groups")
    count = 100

    @whowrote.turn
    def work(worker):
        taken = []
        for number in range(count):
            groups[number].append(worker)
            groups.setdefault(-1 - number, []).append(worker)
            store[worker, number] = number
            json.dumps(list(store.values())), store.copy()
            store.pop("absent", None)
            taken.append(store.popitem()[0])
        return taken

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            taken = [key for keys in pool.map(work, range(4)) for key in keys]
    finally:
        sys.setswitchinterval(interval)

    assert len(set(taken)) == 4 * count and not store
    assert all(sorted(workers) == [0, 1, 2, 3] for workers in groups.values())
