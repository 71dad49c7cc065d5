"""The demo runs with no extra, when whowrote is installed away from its checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    run(sys.executable, "-m", "uv", *arguments)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    return f"whowrote @ git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_when_installed_from(source, tmp_path):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv/bin/python", source(tmp_path))
    output = run(tmp_path / "venv/bin/whowrote", "demo", cwd=tmp_path)
    assert "fetch_invoice" in output and "Exhaustive as of" in output
    assert list(tmp_path.glob("venv/lib/*/site-packages/whowrote/py.typed"))


def test_the_langgraph_example_runs_with_its_extra_alone(tmp_path):
    """With every extra installed, one can hide a dependency that another fails to declare."""
    python = tmp_path / "venv/bin/python"
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", python, f"{ROOT}[langgraph]", "langgraph-checkpoint-sqlite")
    run(python, ROOT / "examples/langgraph_agent.py", cwd=tmp_path)
    assert "No findings" in run(tmp_path / "venv/bin/whowrote", "audit", cwd=tmp_path)
