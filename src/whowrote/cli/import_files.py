"""The `import` command."""

import os
import sys
from contextlib import closing, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from whowrote.cli.options import Json
from whowrote.errors import UsageError

if TYPE_CHECKING:
    from whowrote.collector.import_summary import Found
    from whowrote.collector.importing import Importer
    from whowrote.otlp.translate import Tally


def import_files(
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="OTLP, Jaeger or Langfuse traces; - is standard input."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Take in traces from any pipeline: OTLP, or a download from Jaeger or Langfuse."""
    from whowrote.cli import terminal
    from whowrote.collector.importing import Importer
    from whowrote.settings import load_settings

    if not files and sys.stdin.isatty():
        raise UsageError("Name a file to import, or pipe one in.")
    totals = dict.fromkeys(("spans", "logs", "rejected", "ignored"), 0)
    names, failed = files or ["-"], []
    with closing(Importer(load_settings())) as importer:
        for name in names:
            try:
                tally = _import(importer, name)
            except UsageError as error:
                terminal.complain(str(error))
                failed.append(name)
                continue
            totals = {field: total + getattr(tally, field) for field, total in totals.items()}
            if tally.rejected:
                terminal.complain(f"{name}: {tally.rejected:,} rejected: {tally.why}.")
    if len(failed) == len(names):
        raise Exit(2)
    found = importer.census.finish()
    if as_json:
        terminal.print_json(
            {**totals, "failed": failed, "found": asdict(found), "advice": found.advice}
        )
    else:
        _print_summary(totals, found)
    if failed:
        raise Exit(2)


def _print_summary(totals: dict[str, int], found: "Found") -> None:
    from whowrote.cli.terminal import console, count, suggest

    out = console()
    spans, logs = count(totals["spans"], "span"), count(totals["logs"], "log record")
    out.print(f"Read {spans} and {logs}; {totals['rejected']:,} rejected.")
    if totals["ignored"]:
        out.print(
            f"Not stored, as they hold no evidence: {count(totals['ignored'], 'log record')}."
        )
    out.print(
        f"Found {count(found.turns, 'turn')}, {count(found.sources, 'source')}, "
        f"{count(found.answers, 'answer')} and "
        f"{count(found.reads + found.writes, 'memory operation')} "
        f"({count(found.reads, 'read')}, {count(found.writes, 'write')})."
    )
    for advice in found.advice:
        out.print(f"\n{advice}", style="yellow")
    suggest("whowrote audit", "what they prove, and what they lack")


def _import(importer: "Importer", name: str) -> "Tally":
    from whowrote.cli.terminal import progress

    label = "Standard input" if name == "-" else name
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            with progress(label, size or None) as advance:
                return importer.take(stream, label, advance)
    except OSError as error:
        raise UsageError(f"{label} cannot be read: {error.strerror}.") from None
