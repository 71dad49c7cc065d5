import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
RETRIED = "The turn is complete: it wrote 'diet' in 2 attempts."


@pytest.mark.parametrize(
    ("example", "ending"),
    [
        ("any_queue", RETRIED),
        ("celery_tasks", RETRIED),
        ("openai_agents_chat", "of user 4417 stored it. Turns that read it: 1"),
    ],
)
def test_the_example_names_the_turn(example, ending, tmp_path):
    command = [sys.executable, EXAMPLES / f"{example}.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.stdout.strip().endswith(ending), done.stderr
