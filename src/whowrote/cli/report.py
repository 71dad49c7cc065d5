"""The `report` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import whowrote
from whowrote.cli.terminal import complain, safe
from whowrote.errors import UsageError
from whowrote.settings import private


def report(
    revision: Annotated[str, typer.Argument(help="The poison, as `why` or `suspects` names it.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="By default whowrote-incident-ID.html; - prints."
        ),
    ] = None,
    no_content: Annotated[
        bool, typer.Option("--no-content", help="Leave out memories, sources and answers.")
    ] = False,
) -> None:
    """Write an incident as one HTML file: its cause, whom it reached, and what was done."""
    from whowrote.web.report import write_report

    with whowrote.open() as ledger:
        written = write_report(ledger, revision, content=not no_content)
    path = output or Path(written.name)
    if str(path) == "-":
        sys.stdout.buffer.write(written.html.encode())
    else:
        try:
            with open(path, "w", encoding="utf-8", opener=private) as file:
                file.write(written.html)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
        holds = "names users" if no_content else "names users, and quotes what they were told"
        print(f"Wrote {safe(str(path))}. It {holds}. A later erasure does not reach it.")
    if written.unattested:
        complain(f"The report has no attestation. {written.unattested}")
