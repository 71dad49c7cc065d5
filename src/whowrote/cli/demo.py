"""`demo`."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

import whowrote
from whowrote import runtime
from whowrote.cli.terminal import console
from whowrote.errors import UsageError

_MARKER = "made-by-whowrote-demo"


def demo(
    home: Annotated[Path, typer.Option(help="The demo's own home.")] = Path(".whowrote-demo"),
) -> None:
    """Poison a small agent's memory, and then investigate it."""
    from whowrote.cli.views.lineage import print_blame, print_impact
    from whowrote.demo import agent

    _start_afresh(home)
    out = console()
    out.print(Text("An agent keeps notes. Over six turns:", "bold"))
    for number, line in enumerate(agent.run(), 1):
        out.print(f"  Turn {number} {line}")
    runtime.reset()

    def prompt(command: str) -> None:
        out.print(Text(f"\n$ whowrote {command}", "bold cyan"))

    with whowrote.open() as ledger:
        prompt('blame "ending in four nines"')
        print_blame(ledger.blame("ending in four nines"))
        poison = ledger.blame("9999").matches[0]
        prompt(f"impact {poison.revision[:12]}")
        print_impact(ledger.impact(poison.revision), 20)
    out.print(Text("\nExplore it yourself:", "bold"))
    out.print(f"  export WHOWROTE_HOME={shlex.quote(str(home))}")
    for command in (
        "blame 9999",
        "log a",
        f"show {(poison.turn or '')[:12]}",
        "audit",
        f"undo {poison.revision[:12]} --store whowrote.demo.store:notes",
        "serve",
    ):
        out.print(f"  whowrote {command}")


def _start_afresh(home: Path) -> None:
    """Keep the demo apart from any real ledger or collector, and remove only its own last run."""
    if (home / _MARKER).exists():
        shutil.rmtree(home)
    elif home.exists() and any(home.iterdir()):
        raise UsageError(f"{home} is not empty, and is not the demo's. Choose another --home.")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / _MARKER).touch()
    for name in [name for name in os.environ if name.startswith("WHOWROTE_")]:
        del os.environ[name]
    os.environ["WHOWROTE_HOME"] = str(home.resolve())
    whowrote.init()
