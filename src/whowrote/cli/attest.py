"""The commands that work on the ledger's log: `attest`, `verify` and `reindex`."""

import sys
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import count, print_json, safe, stages, when

if TYPE_CHECKING:
    from whowrote.remedy.attesting import Rewrite, Verification

_MOST_BYTES = 1 << 16  # of an attestation, with the signatures of many witnesses


def attest(
    new_key: Annotated[
        bool, typer.Option("--new-key", help="Only print a new key for WHOWROTE_SIGNING_KEY.")
    ] = False,
    as_json: opt.Json = False,
) -> None:
    """Print a signed checkpoint of the ledger's log. Keep it elsewhere, for `verify`."""
    from whowrote.remedy.attesting import new_signing_key

    if new_key:
        print((key := new_signing_key()).secret())
        print(f"Keep that secret. Its public key is {key.public}", file=sys.stderr)
        return
    result = whowrote.attest()
    if as_json:
        return print_json(result)
    sys.stdout.buffer.write(result.note.encode())  # a note is UTF-8, whatever the locale
    sys.stdout.flush()
    advice = [
        "This proves nothing unless it is kept out of reach of whoever can change the ledger.",
        f"The public key is {result.public_key}",
    ]
    if result.set_aside:
        advice.append(f"It does not cover {count(result.set_aside, 'trace')} set aside unjudged.")
    print("\n".join(["", *advice]), file=sys.stderr)


def verify(
    file: Annotated[
        Path | None, typer.Argument(help="An attestation, or - for standard input.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(help="The public key that signed it, if not this ledger's own.")
    ] = None,
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Check the ledger's log, and that it extends an attestation. Exits with 1 if it does not."""
    note = None
    if file is not None:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
            note = stream.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")
    with stages() as tell:
        result = whowrote.verify(note, key=key, progress=tell)
    if as_json:
        print_json(result)
    else:
        _print_verification(result, opt.limit_for(limit, as_json))
    raise typer.Exit(not result.verified)


def reindex() -> None:
    """Build the ledger's indexes again from its log."""
    with stages() as tell:
        traces = whowrote.reindex(progress=tell)
    print(f"Indexed and judged {count(traces, 'trace')} again.")


def _print_verification(result: "Verification", limit: int) -> None:
    size = f"{result.entries:,} {'entry' if result.entries == 1 else 'entries'}"
    if not result.verified:
        print(f"Not verified. The log has {size}.")
        _print_list(result.problems, limit)
    elif result.attested is None:
        print(f"The log has {size}, and each matches its digest.")
        print("Only an attestation can show a rollback, or digests that were changed too.")
    else:
        print(f"Verified. The log has {size}, and extends the {result.attested:,} attested.")
        if result.signed_by is None:
            print("The signature was not checked, as this machine has no key. Give it with --key.")
    if result.rewrites:
        since = "" if result.attested is None else " since the attestation"
        print(f"\nEvidence has been removed{since}. Check that you know of each of these:")
        runs = groupby(result.rewrites, lambda it: (it.cause, it.operator, when(it.time)[:13]))
        _print_list([_describe(list(run)) for _, run in runs][::-1], limit)


def _describe(run: "list[Rewrite]") -> str:
    """Describe in one line a series of log entries, such as those that one command made."""
    first, traces = run[0], count(sum(each.traces for each in run), "trace")
    blocks = count(len({block for each in run for block in each.blocks}), "block")
    who = f"by {first.operator}" if first.operator else "of late evidence"
    return f"{when(first.time)}  {first.cause} {who}: {traces} in {blocks}"


def _print_list(lines: list[str], limit: int) -> None:
    for line in lines[:limit]:
        print(f"  {safe(line)}")
    if len(lines) > limit:
        print(f"  … and {len(lines) - limit:,} more. Raise --limit, or use --json.")
