"""Another package can ship an adapter, and every adapter checks its library in `watch`."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import chromadb
import pytest
from langchain_core.language_models import FakeListChatModel
from langgraph.store.memory import InMemoryStore
from langmem import create_memory_store_manager

import whowrote
from whowrote.integrations import ADAPTERS
from whowrote.integrations.common import requirements

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")
def test_the_redis_example_is_found_once_installed_and_keeps_the_contract(tmp_path):
    example = shutil.copytree(ROOT / "examples/whowrote_redis", tmp_path / "example")
    install = ["uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run(
        [sys.executable, "-m", *install, "--target", tmp_path / "site", example], check=True
    )
    (example / "whowrote_redis.py").unlink()
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as short:  # a socket's path has a limit
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "--quiet", "--basetemp", short],
            cwd=example,
            env={**os.environ, "PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


def test_each_lowest_version_is_the_one_that_its_extra_declares():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for adapter in ADAPTERS.values():
        assert f"{adapter.distribution}>={adapter.lowest}" in extras[adapter.extra]


def test_an_older_framework_is_refused(monkeypatch):
    monkeypatch.setattr(requirements, "_version_of", lambda _: "1.0.10")
    with pytest.raises(whowrote.UsageError, match=r"needs langgraph 1\.3 or later, and 1\.0\.10"):
        whowrote.watch(InMemoryStore())


def test_a_renamed_private_method_is_refused(monkeypatch):
    manager = create_memory_store_manager(FakeListChatModel(responses=[]))
    monkeypatch.delattr(type(manager), "_apply_manager_output")
    with pytest.raises(whowrote.UsageError, match=r"langmem .* has no .*_apply_manager_output"):
        whowrote.watch(manager)


def test_a_renamed_parameter_is_refused(monkeypatch):
    client = chromadb.EphemeralClient()
    monkeypatch.setattr(type(client._server), "_upsert", lambda self, record_ids: None)
    with pytest.raises(whowrote.UsageError, match=r"has no .*_upsert\(ids=\)"):
        whowrote.watch(client)
