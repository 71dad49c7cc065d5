"""Requests to a real FastAPI application, in this process. test_servers.py has real servers."""

import asyncio
from typing import Annotated

import httpx
import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, Header, WebSocket
from fastapi.responses import StreamingResponse
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from starlette.testclient import TestClient

import whowrote
from whowrote.testing import assert_clean

pytestmark = pytest.mark.usefixtures("strict")
User = Annotated[str, Header()]


@pytest.fixture
def notes(strict):
    return whowrote.watch({}, name="notes")


@pytest.fixture
def app(notes):
    app = whowrote.watch(FastAPI())

    @app.get("/health")
    def health():
        return "ok"

    @app.post("/chat/{topic}")
    async def chat(topic: str, tasks: BackgroundTasks):
        async def reply():
            yield "Noted"
            await asyncio.sleep(0.01)
            notes[f"{topic} stream"] = topic

        notes[f"{topic} handler"] = topic
        tasks.add_task(notes.__setitem__, f"{topic} background", topic)
        return StreamingResponse(reply())

    return app


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service")


async def chat_at_once(app, users):
    async with client_of(app) as client:
        posts = (client.post(f"/chat/{user}", headers={"user": user}) for user in users)
        assert {reply.text for reply in await asyncio.gather(*posts)} == {"Noted"}


def writers(ledger):
    return {entry.key: (entry.user, entry.turn) for entry in ledger.log().revisions}


def identify_in_a_thread(user: User):
    whowrote.identify(user=user)


async def identify_on_the_loop(user: User):
    whowrote.identify(user=user)


def turn_in_a_thread(user: User):
    with whowrote.turn(user=user):
        yield


async def turn_on_the_loop(user: User):
    async with whowrote.turn(user=user):
        yield


async def turn_in_middleware(request, call_next):
    with whowrote.turn(user=request.headers["user"]):
        return await call_next(request)


async def identify_in_middleware(request, call_next):
    whowrote.identify(user=request.headers["user"])
    return await call_next(request)


@pytest.mark.parametrize(
    "way",
    [
        identify_in_a_thread,
        identify_on_the_loop,
        turn_in_a_thread,
        turn_on_the_loop,
        turn_in_middleware,
        identify_in_middleware,
    ],
)
async def test_a_handler_its_stream_and_its_background_task_share_one_turn(app, ledger, way):
    if way.__name__.endswith("middleware"):
        app.middleware("http")(way)
    else:
        [chat] = [route.endpoint for route in app.routes if route.name == "chat"]
        app.router.routes.clear()
        app.post("/chat/{topic}", dependencies=[Depends(way)])(chat)
    users = [f"user{number}" for number in range(8)]
    await chat_at_once(app, users)

    written = writers(ledger)
    for user in users:
        [(named, _)] = {written[f"{user} {part}"] for part in ("handler", "stream", "background")}
        assert named == user
    assert_clean(ledger)


async def test_a_request_that_uses_no_memory_leaves_no_evidence(app, evidence):
    app.middleware("http")(identify_in_middleware)
    async with client_of(app) as client:
        assert (await client.get("/health", headers={"user": "ann"})).json() == "ok"
    assert evidence == []


async def test_a_turn_is_named_for_its_route_and_never_its_path(app, ledger):
    await chat_at_once(app, ["ann"])
    assert [turn.name for turn in ledger.turns().turns] == ["POST /chat/{topic}"]


async def test_identify_after_first_use_starts_a_new_turn(app, notes, ledger):
    @app.post("/login")
    def login():
        whowrote.identify(tenant="acme")
        notes["before"] = 1
        whowrote.identify(user="ann")
        notes["after"] = 2
        whowrote.identify(user="ann")
        notes["again"] = 3

    async with client_of(app) as client:
        await client.post("/login")

    written = writers(ledger)
    assert written["before"][0] is None and written["after"][0] == "ann"
    assert written["before"][1] != written["after"][1] == written["again"][1]
    assert {entry.tenant for entry in ledger.log().revisions} == {"acme"}
    assert_clean(ledger)


def test_identify_outside_a_request_names_the_fix():
    with pytest.raises(whowrote.UsageError, match=r"whowrote\.watch\(app\)"):
        whowrote.identify(user="ann")


async def test_a_handler_that_raises_ends_its_turn(app, notes, ledger):
    @app.post("/fail")
    async def fail():
        notes["k"] = 1
        raise KeyError

    async with client_of(app) as client:
        with pytest.raises(KeyError):
            await client.post("/fail")

    [turn] = ledger.show(writers(ledger)["k"][1]).turns
    assert (turn.status, turn.branches[0].error) == ("complete", "KeyError")


@pytest.mark.parametrize("identified", [None, "ann"])
async def test_a_run_has_its_own_user_and_may_outlast_the_request(app, ledger, identified):
    started, go_on, runs = asyncio.Event(), asyncio.Event(), []

    async def note(state, runtime):
        started.set()
        await go_on.wait()
        await runtime.store.aput(("notes",), "late", {"text": "tea"})

    builder = StateGraph(MessagesState).add_node(note).add_edge(START, "note")
    graph = whowrote.watch(builder.compile(store=InMemoryStore()))

    @app.post("/run")
    async def run():
        whowrote.identify(user=identified)
        config = {"configurable": {"user_id": "ann"}}
        runs.append(asyncio.create_task(graph.ainvoke({"messages": ["Tea"]}, config)))
        await started.wait()

    async with client_of(app) as client:
        await client.post("/run")
    go_on.set()
    await runs[0]

    assert writers(ledger)["late"][0] == "ann"
    assert_clean(ledger)


async def test_a_task_that_writes_after_its_request_has_only_a_lead(app, notes, ledger):
    whowrote.init(strict=False)
    go_on, tasks = asyncio.Event(), []

    async def later():
        await go_on.wait()
        notes["late"] = 2

    @app.post("/forget")
    async def forget():
        notes["early"] = 1
        tasks.append(asyncio.create_task(later()))

    async with client_of(app) as client:
        await client.post("/forget")
    go_on.set()
    await tasks[0]

    [late], [finding] = ledger.blame("late").matches, ledger.audit().findings
    assert late.turn is None and finding.turn == writers(ledger)["early"][1]
    assert "test_asgi.py" in finding.message and "unverified lead" in finding.message


async def test_a_mounted_app_and_a_plain_function_are_watched_too(app, notes, ledger):
    async def plain(scope, receive, send):
        notes["plain"] = 1
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    app.middleware("http")(identify_in_middleware)
    app.mount("/inner", whowrote.watch(plain))
    async with client_of(app) as client:
        await client.post("/inner/", headers={"user": "ann"})
    async with client_of(whowrote.watch(plain)) as client:
        await client.post("/")

    assert [entry.user for entry in ledger.log().revisions] == ["ann", None]
    assert_clean(ledger)


@pytest.mark.parametrize("style", ["in turn", "with a time-out", "a task each"])
def test_each_websocket_message_has_a_turn_of_its_own(app, notes, ledger, style):
    @app.websocket("/socket")
    async def socket(connection: WebSocket):
        async def handle(text):
            notes[f"{text} first"] = text
            if style == "a task each":
                await all_arrived.wait()
            await asyncio.to_thread(notes.__setitem__, f"{text} second", text)

        await connection.accept()
        whowrote.identify(user=await connection.receive_text())
        all_arrived = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            for _ in range(3):
                receiving = connection.receive_text()
                is_timed = style == "with a time-out"
                text = await (asyncio.wait_for(receiving, 30) if is_timed else receiving)
                group.create_task(handle(text)) if style == "a task each" else await handle(text)
            all_arrived.set()
        await connection.send_text("done")
        await connection.receive_text()

    with TestClient(app).websocket_connect("/socket") as connection:
        for text in "ann", "a", "b", "c":
            connection.send_text(text)
        assert connection.receive_text() == "done"
        connection.send_text("bye")

    written = writers(ledger)
    assert all(written[f"{text} first"] == written[f"{text} second"] for text in "abc")
    assert len(set(written.values())) == 3 and {user for user, _ in written.values()} == {"ann"}
    assert_clean(ledger)
