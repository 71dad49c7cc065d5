"""A FastAPI service with a graph, a stream and a background task. `WATCH=no` leaves it plain."""

import os

from fastapi import BackgroundTasks, FastAPI, WebSocket
from fastapi.responses import StreamingResponse
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

import whowrote


def remember(state, config, runtime):
    space = "memories", config["configurable"]["user_id"]
    known = [item.value["text"] for item in runtime.store.search(space)]
    runtime.store.put(space, str(len(known)), {"text": state["messages"][-1].text})
    return {"messages": [("ai", f"I knew {known}")]}


app = FastAPI()
builder = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember")
graph = builder.compile(store=InMemoryStore())
if os.environ.get("WATCH") != "no":
    app, graph = whowrote.watch(app), whowrote.watch(graph)


@app.get("/health")
def health():
    return "ok"


@app.post("/seed")
def seed(text: str):
    graph.store.put(("policies",), "refunds", {"text": text})


@app.post("/chat")
async def chat(user: str, text: str, tasks: BackgroundTasks):
    async def reply():
        config = {"configurable": {"user_id": user}}
        async for state in graph.astream({"messages": [text]}, config, stream_mode="values"):
            yield state["messages"][-1].text
        await graph.store.aput(("log",), "last reply", {"to": user})

    tasks.add_task(graph.store.put, ("log",), "last task", {"for": user})
    return StreamingResponse(reply())


@app.websocket("/socket")
async def socket(connection: WebSocket):
    await connection.accept()
    async for text in connection.iter_text():
        await graph.store.aput(("socket",), text, {"text": text})
        await connection.send_text("stored")
