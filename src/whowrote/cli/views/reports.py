"""Prints the results of `audit` and `grounding`."""

from itertools import groupby
from operator import attrgetter

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, console, count, safe, when
from whowrote.cli.views import parts
from whowrote.queries.results import Audit, Finding, Grounding


def print_audit(audit: Audit) -> None:
    out = console()
    for rule, total in audit.rules.items():
        findings = [finding for finding in audit.findings if finding.rule == rule]
        tree = Tree(Text.assemble((rule, "bold red"), f"  {count(total, 'finding')}"))
        for finding in findings:
            tree.add(_finding_line(finding))
        if total > len(findings):
            tree.add(parts.more(total - len(findings)))
        tree.add(Text.assemble(("fix: ", "green"), findings[0].fix))
        out.print(tree, "")
    if not audit.rules:
        out.print(Text("No findings.", "bold green"))
    for (message, fix), services in groupby(audit.advice, attrgetter("message", "fix")):
        tree = Tree(Text.assemble(("advice", "bold cyan"), f"  {message}"))
        for advice in services:
            line = (
                f"service {safe(advice.service, EXCERPT)}, {count(advice.turns, 'turn')}, such as "
            )
            tree.add(Text(line) + parts.ident(advice.turn))
        tree.add(Text.assemble(("fix: ", "green"), fix))
        out.print(tree)
    if audit.acknowledged:
        out.print(f"Acknowledged: {audit.acknowledged:,}")
    statuses = (Text(f"{number:,} ") + parts.graded(it) for it, number in audit.turns.items())
    out.print(Text("Turns: ") + Text(", ").join(statuses))
    account = Tree(f"Account: {parts.balance(audit.account)}")
    for producer in audit.producers:
        if producer.account.emitted != producer.account.stored:
            account.add(f"producer {producer.producer}: {parts.balance(producer.account)}")
    for item in audit.rejected[:5]:
        account.add(f"rejected {when(item.time)}: {safe(item.reason, EXCERPT)}")
    for kind, number in audit.unknown_events.items():
        account.add(f"{count(number, 'event')} of the unknown kind {safe(kind)}: upgrade whowrote")
    out.print(account, parts.coverage(audit.as_of, audit.gaps, audit.accepted))


def _finding_line(finding: Finding) -> Text:
    return Text.assemble(
        (finding.finding[: parts.SHORT_ID], "dim"),
        Text("  turn ") + parts.ident(finding.turn) if finding.turn else "",
        (f"  {safe(finding.record, EXCERPT)}" if finding.record else "", "bold"),
        f"  {safe(finding.message)}",
    )


def print_grounding(grounding: Grounding) -> None:
    out = console()
    for row in grounding.revisions:
        tree = Tree(parts.headline(row.revision))
        tree.add(
            f"{count(row.reads, 'verified read')}, before {count(row.answers, 'answer')}; "
            f"in the prompt of {row.in_prompt:,}"
        )
        until = when(row.live_until) if row.live_until else "now"
        tree.add(Text(f"live from {when(row.live_from)} until {until}", "dim"))
        out.print(tree)
    if not grounding.revisions:
        out.print("No revision fits.")
    if grounding.more:
        out.print(parts.more(grounding.more))
    out.print(
        f"\n{count(sum(grounding.reads.values()), 'read')}: {grounding.unverified_rate:.2%} "
        f"unverified, {grounding.quarantined_rate:.2%} quarantined. Those count for no revision."
    )
