"""The commands that check the evidence: `audit`, `ack`, `grounding` and `export`."""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import count, print_json, progress, suggest, to_json, when
from whowrote.settings import private

if TYPE_CHECKING:
    from whowrote.queries.api import Where


@opt.filtered
def audit(
    rule: Annotated[str | None, typer.Option(help="Only this rule's findings.")] = None,
    *,
    where: "Where",
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """List every broken rule, with its cause and fix. Exits with 1 if there is or may be any."""
    from whowrote.cli.views.reports import print_audit

    limit = opt.limit_for(limit, as_json)
    with whowrote.open() as ledger:
        result = ledger.audit(rule=rule, limit=limit, **where)
    if as_json:
        print_json(result)
    else:
        print_audit(result)
        if turn := next((finding.turn for finding in result.findings if finding.turn), None):
            suggest(f"whowrote show {turn[:12]}", "the first finding's turn")
        elif result.findings:
            accept = f"whowrote ack {result.findings[0].finding[:12]} --reason TEXT"
            suggest(accept, "once its cause is fixed")
    is_unjudged = any(gap.kind in ("stuck", "unjudged") for gap in result.gaps)
    raise typer.Exit(bool(result.rules) or is_unjudged)


def ack(
    findings: Annotated[list[str], typer.Argument(help="The ids of findings or gaps.")],
    reason: Annotated[str, typer.Option(help="Why they are accepted.")],
    as_json: opt.Json = False,
) -> None:
    """Accept findings or gaps for good. No turn's status changes."""
    with whowrote.open() as ledger:
        ids = ledger.ack_all(findings, reason).acknowledged
    if as_json:
        print_json({"acknowledged": ids})
    else:
        print(f"Acknowledged {count(len(ids), 'gap' if ids[0].startswith('gap-') else 'finding')}.")


@opt.filtered
def grounding(
    key: Annotated[str | None, typer.Argument(help="A record's key, or a revision's id.")] = None,
    namespace: opt.Namespace = None,
    *,
    where: "Where",
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Count the answers that were verified against each revision."""
    from whowrote.cli.views.reports import print_grounding

    with whowrote.open() as ledger:
        result = ledger.grounding(
            key, namespace=namespace, limit=opt.limit_for(limit, as_json), **where
        )
    (print_json if as_json else print_grounding)(result)
    raise typer.Exit(not result.revisions and not (key is namespace is None))


@opt.filtered
def export(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file, instead of standard output.")
    ] = None,
    incomplete: Annotated[
        bool, typer.Option("--incomplete", help="Also turns that are not proved complete.")
    ] = False,
    *,
    where: "Where",
    as_json: Annotated[bool, typer.Option("--json", help="Give the summary as JSON too.")] = False,
) -> None:
    """Write the complete turns as JSON Lines. A summary goes to standard error."""
    written, left_out = 0, Counter[str]()
    with whowrote.open() as ledger:
        before = ledger.audit(limit=1, **where)
        pages = ledger.export_pages(incomplete=incomplete, **where)
        with (
            open(output, "w", opener=private) if output else nullcontext(sys.stdout) as file,
            progress("Exporting", sum(before.turns.values())) as advance,
        ):
            for page in pages:
                file.writelines(f"{to_json(turn)}\n" for turn in page.turns)
                written += len(page.turns)
                left_out.update(page.left_out)
                advance(len(page.turns) + sum(page.left_out.values()))
    if as_json:
        coverage = {"exhaustive": before.exhaustive, "gaps": before.gaps, "as_of": before.as_of}
        summary = to_json({"exported": written, "left_out": dict(left_out), **coverage})
    else:
        causes = ", ".join(f"{number:,} {status}" for status, number in left_out.items())
        summary = (
            f"Exported {count(written, 'turn')}; left out {causes or 'none'}. As of "
            f"{when(before.as_of)}, this is "
            f"{'exhaustive' if before.exhaustive else 'not exhaustive: see `whowrote audit`'}."
        )
    print(summary, file=sys.stderr)
