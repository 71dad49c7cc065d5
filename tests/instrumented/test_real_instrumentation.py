"""Real frameworks and their real instrumentation, exporting to a real collector.

Each agent is a program of its own, which uv runs in a cached environment of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import whowrote
from tests.instrumented.agents.script import EXCHANGES, SESSION, USER
from tests.support.collector import Collector

AGENTS = Path(__file__).with_name("agents")
PYTHON = [
    *(sys.executable, "-m", "uv", "run", "--quiet", "--no-project", "--isolated"),
    *("--python", sys.executable, "--with-requirements", "requirements.txt", "python"),
]
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture(scope="module", autouse=True)
def _installed():
    done = subprocess.run([*PYTHON, "-c", ""], cwd=AGENTS, capture_output=True, text=True)
    if done.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"uv failed: {done.stderr}")


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("langchain", {}),
        ("pydantic_ai", {}),
        ("adk", {CAPTURE: "SPAN_ONLY"}),
        ("adk", {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}),
    ],
    ids=["langchain", "pydantic_ai", "adk", "adk-schema-1"],
)
def test_each_question_result_and_reply_is_found_once(agent, settings, tmp_path):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    with Collector(tmp_path / "home") as collector:
        environment = inherited | settings | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        subprocess.run([*PYTHON, f"with_{agent}.py"], cwd=AGENTS, env=environment, check=True)
    with whowrote.open() as ledger:
        for exchange in EXCHANGES:
            [question] = ledger.why(exchange.question).sources
            [result] = ledger.why(exchange.forecast).sources
            [reply] = ledger.why(exchange.reply).answers
            assert question.turn == result.turn == reply.turn
            assert (question.name, question.value) == ("user", exchange.question)
            assert (result.name, result.value) == ("weather", {"forecast": exchange.forecast})
            assert reply.value == exchange.reply
            [turn] = ledger.show(question.turn).turns
            assert (turn.user, turn.session) == (USER, SESSION)
            assert [source.value for source in turn.sources] == [question.value, result.value]
            call = {"tool": "weather", "arguments": {"city": exchange.city}}
            assert [answer.value for answer in turn.answers] == [call, exchange.reply]
