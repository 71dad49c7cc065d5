"""The real LangGraph Server, with its defaults. It pins versions, so it has its own venv."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

import whowrote
from tests.support.programs import whowrote_cli
from whowrote.testing import assert_clean

ROOT = Path(__file__).parents[2]
APP = """
import whowrote
from langgraph.graph import START, MessagesState, StateGraph

async def remember(state, runtime):
    text = state["messages"][-1].text
    await runtime.store.aput(("memories", "ann"), text[:5], {"text": text})

def build():
    return StateGraph(MessagesState).add_node(remember).add_edge(START, "remember").compile()

def factory(config):
    return whowrote.watch(build())

plain, static = build(), whowrote.watch(build())
"""


@contextmanager
def langgraph_dev(folder):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / "venv/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    packages = [f"{ROOT}[langgraph]", "langgraph-cli[inmem]"]
    subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
    (project := folder / "project").mkdir()
    (project / "app.py").write_text(APP)
    graphs = {name: f"./app.py:{name}" for name in ("plain", "static", "factory")}
    (project / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = [python.with_name("langgraph"), "dev", "--no-browser", "--no-reload", "--port", port]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    with (
        subprocess.Popen(command, cwd=project, env=os.environ | quiet, process_group=0) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    client.get("/ok")
                    break
                time.sleep(0.2)
            yield client
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.mark.timeout(600)
def test_runs_are_recorded_and_commands_reach_the_store_by_url(tmp_path):
    def run(graph, text):
        given = {"input": {"messages": [text]}, "config": {"configurable": {"user_id": "ann"}}}
        reply = client.post("/runs/wait", json={"assistant_id": graph, **given}).json()
        assert "__error__" not in reply, reply

    def stored():
        found = client.post("/store/items/search", json={"namespace_prefix": []}).json()
        return sorted(item["value"]["text"] for item in found["items"])

    with langgraph_dev(tmp_path) as client:
        url = str(client.base_url)
        run("plain", "Drink: tea")
        assert "adopted 1 record" in whowrote_cli("adopt", "--store", url).stdout
        run("static", "Drink: from account 9999")
        run("factory", "Likes figs")
        with whowrote.open() as ledger:
            [poison] = ledger.blame("9999").matches
            assert (poison.user, ledger.blame("figs").matches[0].user) == ("ann", "ann")
            assert_clean(ledger)

        whowrote_cli("undo", poison.revision, "--store", url, "--apply")
        assert stored() == ["Drink: tea", "Likes figs"]
        whowrote_cli("erase", "--user", "ann", "--store", url, "--apply")
        assert stored() == []

    gone = whowrote_cli("doctor", "--store", url)
    assert gone.returncode == 2 and "Cannot reach the store of a LangGraph Server" in gone.stderr
