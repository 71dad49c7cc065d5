import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("example", ["chroma_notes", "qdrant_notes", "mem0_facts"])
def test_the_example_traces_the_poison(example, tmp_path):
    command = [sys.executable, EXAMPLES / f"{example}.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "stored the false account. Turns that read it: 1\n" in done.stdout, done.stderr
