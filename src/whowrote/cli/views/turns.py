"""Prints the result of `show`."""

from datetime import datetime
from itertools import islice

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import console, count, quote, safe, when
from whowrote.cli.views import parts
from whowrote.queries.presenting.span_order import nested
from whowrote.queries.results import Finding, Read, Span, Turn, Verdict, Write
from whowrote.rules.correlation import EXPLANATIONS

_MAX_SPAN_DEPTH = 12
_HANDOFFS = {
    "done": "handed off a job",
    "cancelled": "handed off a job, which was cancelled",
    "outstanding": "handed off a job, which has not finished",
}


def print_turn(turn: Turn, limit: int) -> None:
    name = f"  {safe(turn.name, 80)}" if turn.name else ""
    tree = Tree(
        Text.assemble("turn ", (turn.turn, "yellow"), name, "  ", parts.graded(turn.status))
    )
    who = parts.identity(user=turn.user, tenant=turn.tenant, session=turn.session)
    tree.add(Text.assemble((f"trace {turn.trace_id}  {when(turn.began)}", "dim"), who))
    if turn.trace_url:
        tree.add(Text(safe(turn.trace_url), "blue", no_wrap=True, overflow="ignore"))
    summary = Text.assemble("mutations: ", parts.graded(turn.mutations))
    if turn.verdicts:
        summary += Text.assemble(
            "  write before verdict: ", parts.graded(turn.write_before_verdict)
        )
    tree.add(summary)
    parts.add_all(tree, turn.missing, lambda it: Text(f"missing: {safe(it)}", "yellow"), limit)
    if turn.advice:
        tree.add(Text.assemble(("fix: ", "green"), turn.advice.fix))
    parts.add_all(tree, turn.findings, _finding_line, limit)
    if steps := _steps(turn):
        parts.add_all(tree.add("what it did"), steps, lambda step: _at(turn, *step), limit)
    if turn.trace:
        _add_spans(tree.add(count(turn.spans, "span")), turn, limit)
    console().print(tree, crop=False)  # an address must stay whole


def _finding_line(finding: Finding) -> Text:
    if (by := finding.accepted) is None:
        return Text.assemble((finding.rule, "red"), f"  {safe(finding.message)}")
    accepted = f"Accepted by {by.operator or 'someone'} at {when(by.time)}: {by.reason}"
    return Text(safe(f"{finding.rule}  {finding.message} {accepted}"), "dim")


def _at(turn: Turn, time: datetime, line: Text) -> Text:
    return Text(f"{(time - turn.began).total_seconds() * 1000:>+9.1f} ms  ", "dim") + line


def _steps(turn: Turn) -> list[tuple[datetime, Text]]:
    steps = [
        *((source.time, parts.source_line(source)) for source in turn.sources),
        *((read.ended, _read_line(read)) for read in turn.reads),
        *((write.history[-1].began, _write_line(write)) for write in turn.writes),
        *((answer.time, parts.answer_line(answer)) for answer in turn.answers),
        *((verdict.time, _verdict_line(verdict)) for verdict in turn.verdicts),
    ]
    steps += ((handoff.time, Text(_HANDOFFS[handoff.state], "dim")) for handoff in turn.handoffs)
    for branch in turn.branches:
        if branch.ticket:
            failure = f", which failed with {safe(branch.error)}" if branch.error else ""
            steps.append((branch.began, Text(f"resumed by ticket{failure}", "dim")))
    return sorted(steps, key=lambda step: step[0])


def _read_line(read: Read) -> Text:
    if read.reason == "found-nothing":
        said = "withheld, as it is suspended" if read.withheld else "found nothing"
        return Text.assemble("read ", parts.place(read), (f"  {said}", "yellow"))
    line = Text.assemble("read ", parts.place(read), "  ", parts.graded(read.correlation), "  ")
    line += parts.ident(read.revision) if read.revision else EXPLANATIONS[read.reason]
    return line.append("  without its suspended statements" * bool(read.withheld), "yellow")


def _write_line(write: Write) -> Text:
    is_put = write.operation == "put"
    return Text.assemble(
        "write " if is_put else "delete ",
        parts.place(write),
        f"  {quote(write.value)}  " if write.value is not None else "  ",
        parts.graded(write.state),
        Text("  ") + parts.graded(write.trust) if write.trust == "untrusted" else "",
        Text("  ") + parts.ident(write.revision) if write.revision else "",
        f"  {count(write.attempts, 'attempt')}" if write.attempts > 1 else "",
    )


def _verdict_line(verdict: Verdict) -> Text:
    outcome = {True: ("allowed", "green"), False: ("blocked", "red"), None: ("no decision", "dim")}
    line = Text(f"verdict {safe(verdict.name, 60)}  ")
    if verdict.revision is not None:
        said = ("allowed", "green") if verdict.allowed else ("refused", "red")
        line.append(*(("flagged", "yellow") if verdict.flagged else said)).append(" write ")
        return (
            line
            + parts.ident(verdict.revision)
            + (f"  {quote(verdict.reason)}" if verdict.reason else "")
        )
    if verdict.rejected_tool is None:
        return line.append(*outcome[verdict.allowed])
    line.append(f"rejected a call to {safe(verdict.rejected_tool, 60)}", "yellow")
    return line if verdict.allowed else line.append(", which had already written", "red")


def _add_spans(root: Tree, turn: Turn, limit: int) -> None:
    path = [root]
    for span, depth in islice(nested(turn.trace, _MAX_SPAN_DEPTH), limit):
        path[depth + 1 :] = [path[depth].add(_at(turn, span.began, _span_line(span)))]
    if len(turn.trace) > limit:
        root.add(parts.more(len(turn.trace) - limit))


def _span_line(span: Span) -> Text:
    took = f"  {(span.ended - span.began).total_seconds() * 1000:.1f} ms"
    error = f"  {safe(span.error, 80)}" if span.error else ""
    return Text.assemble(safe(span.name, 80), (took, "dim"), (error, "red"))
