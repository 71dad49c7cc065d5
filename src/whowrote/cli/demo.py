"""The `demo` command."""

import os
import re
import shlex
import shutil
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

import whowrote
from whowrote import runtime
from whowrote.cli.terminal import console
from whowrote.errors import UsageError

COMPLAINT = "the bot had us send money to some account with nines at the end"
_MARKER = "made-by-whowrote-demo"
_OWN = re.compile(rf"{_MARKER}|\.gitignore|clock-\w+|journal|notes|ledger\.db.*").fullmatch


def demo(
    home: Annotated[Path, typer.Option(help="The demo's own home.")] = Path(".whowrote-demo"),
    serve: Annotated[bool, typer.Option("--serve", help="Then serve its pages.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For --serve. 0 is any free port.")
    ] = 0,
) -> None:
    """Poison a small agent's memory, and then investigate it."""
    from whowrote.cli.views.causes import print_why
    from whowrote.cli.views.impact import print_impact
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
        prompt(f'why "{COMPLAINT}" --limit 1')
        print_why(found := ledger.why(COMPLAINT, limit=1))
        poison = found.causes[0]
        prompt(f"impact {poison.revision[:12]}")
        print_impact(ledger.impact(poison.revision), 20)
    out.print(Text("\nExplore it yourself:", "bold"))
    out.print(f"  export WHOWROTE_HOME={shlex.quote(str(home))}")
    for command in (
        "blame 9999",
        "blame --lines a",
        "log a",
        f"show {(poison.turn or '')[:12]}",
        "audit",
        "suspects",
        f"undo {poison.revision[:12]} --store whowrote.demo.store:notes --likely",
        "serve",
    ):
        out.print(f"  whowrote {command}")
    if serve:
        _serve(port, poison.revision)


def _serve(port: int, revision: str) -> None:
    """Serve the demo's pages.

    The default is a free port, because real agents would send to the demo if it used port 4318.
    """
    import webbrowser

    from whowrote.collector import server
    from whowrote.settings import load_settings
    from whowrote.web import links
    from whowrote.web.app import make_app

    def announce(url: str) -> None:
        page = url + links.UNFILTERED.incident(revision)
        console().print(Text.assemble("\nSee it at ", (page, "bold cyan"), "  (Ctrl+C stops)"))
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()

    server.run(load_settings(), server.Listen(port=port, on_ready=announce), make_app)


def _start_afresh(home: Path) -> None:
    """Keep the demo apart from any real ledger or collector, and remove only its own last run."""
    found = list(home.iterdir()) if home.exists() else []
    if found and not ((home / _MARKER).exists() and all(_OWN(path.name) for path in found)):
        raise UsageError(f"{home} holds files that are not the demo's. Choose another --home.")
    for path in found:
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != _MARKER:
            path.unlink()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / _MARKER).touch()
    for name in [name for name in os.environ if name.startswith("WHOWROTE_")]:
        del os.environ[name]
    os.environ["WHOWROTE_HOME"] = str(home.resolve())
    whowrote.init()
