"""The `copy` command."""

import os
from contextlib import closing
from typing import Annotated

from typer import Argument

from whowrote.cli.options import Json


def copy(
    source: Annotated[str, Argument(help="A home, a ledger's file, or postgresql://…")],
    target: Annotated[str, Argument(help="A new file, or an empty PostgreSQL schema.")],
    as_json: Json = False,
) -> None:
    """Move or back up a ledger, and compare the two. Run it again to resume."""
    from whowrote.cli import terminal
    from whowrote.ledger.guard.suspensions import mend_file
    from whowrote.ledger.opening import connect, connect_even_if_partial
    from whowrote.ledger.upkeep.copying import Copy

    if os.path.isdir(source):
        source = os.path.join(source, "ledger.db")
    with (
        closing(connect(source, create=False)) as original,
        closing(connect_even_if_partial(target, create=True)) as duplicate,
    ):
        job = Copy(original, duplicate, terminal.progress)
        job.run()
        mend_file(duplicate)
    if as_json:
        names = {"source": original.name, "target": duplicate.name}
        terminal.print_json({**names, "rows": job.rows, "written": job.written})
    else:
        rows = terminal.count(sum(job.rows.values()), "row")
        print(terminal.safe(f"{duplicate.name} is now a copy of {original.name}."))
        print(f"Compared {rows}, and all are equal; {job.written:,} had to be written.")
