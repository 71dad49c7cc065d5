"""Picks the one command that brings an undo or an erasure nearer to its end."""

import shlex
from collections.abc import Sequence

from whowrote.cli.terminal import count
from whowrote.queries.presenting.display import SHORT_ID
from whowrote.remedy.erase.erasing import Receipt
from whowrote.remedy.undoing import Undo

_PURPOSES = {"--likely": "take out the likely suspects too", "--sessions": "mend the conversations"}
_WHY = '--reason "WHY"'
_IDS_IN_A_COMMAND = 10


def next_step(result: Undo | Receipt, words: Sequence[str]) -> tuple[str, str]:
    """Return a command and its purpose. `words` is the command that gave this result."""
    given = shlex.join(words)
    again = f"{given} --apply"
    statuses: list[str] = [each.status for each in result.records]
    messages = [m for each in result.sessions for m in each.messages if m.fate == "open"]
    concerns = [each.concern for each in result.review if each.unsure]
    is_undo, has_store = isinstance(result, Undo), "--store" in words or bool(result.folders)
    held = [each for each in result.sessions if each.status in ("holds", "theirs")]
    statuses += ["ready"] * (bool(held) and "--sessions" in words)
    concerns += ["possible" for each in messages if each.grade == "possible"]
    flags = ["--likely"] * ("likely" in concerns) + ["--sessions"] * (bool(held) and is_undo)
    flags = [flag for flag in flags if flag not in words]
    if empty := [gap.gap for gap in result.gaps if gap.kind == "empty-store" and gap.gap]:
        purpose = "only if that store was really emptied; if not, give the one that the agent uses"
        return f"whowrote ack {' '.join(empty)} {_WHY}", purpose
    if "unreachable" in statuses or (is_undo and not has_store):
        return f"{given} --store MODULE:ATTRIBUTE", "check the live store"
    if any(gap.kind == "unreached-transcript" for gap in result.gaps):
        return (
            f"{given} --store MODULE:ATTRIBUTE",
            "give the graph or session that keeps those conversations",
        )
    if flags:
        is_seen = result.applied or "ready" not in statuses
        command = " ".join([again if is_seen else given, *flags])
        return command, ", and ".join(_PURPOSES[flag] for flag in flags)
    if not result.applied and ("ready" in statuses or not is_undo):
        return again, "carry this out"
    if conflicts := [each.step.conflict for each in result.records if each.step.conflict]:
        return (
            f"{again} --include {conflicts[0].revision}",
            "take out the changed statement too; or mend the record by hand, inside a turn",
        )
    if doubted := [each for each in result.review if each.unsure and each.concern != "possible"]:
        id = doubted[0].current.revision
        if not result.applied and any(each.current.turn is None for each in doubted):
            return again, "record what the sweep found, so that it can be named"
        if doubted[0].concern == "excluded":
            return (
                f"whowrote blame {id[:SHORT_ID]}",
                "see why the record that you spared is derived",
            )
        alike = [each.current.revision for each in doubted if each.concern == doubted[0].concern]
        if len(alike) == 1:
            return f"{again} --include {id}", f"take it out; or keep it with --exclude {id} {_WHY}"
        included = " ".join(f"--include {each}" for each in alike[:_IDS_IN_A_COMMAND])
        return f"{again} {included}", f"take those out; or keep one with --exclude ID {_WHY}"
    if spared := [each for each in messages if each.grade == "derived"]:
        return f"{again} --include {spared[0].id}", "replace the copy that you spared"
    if concerns:
        purpose = f"if you find the {count(len(concerns), 'possible suspect')} above innocent"
        return f"{again} --dismiss-possible {_WHY}", f"{purpose}; --include ID takes one out"
    if ids := [gap.gap for gap in result.gaps if gap.gap and not gap.may_close]:
        return f"whowrote ack {' '.join(ids)} {_WHY}", "accept what cannot be recovered"
    if any(gap.may_close for gap in result.gaps):
        return again, "once the running turns have ended"
    return again, "once the causes above are put right"
