"""Each rule, broken: a file of the package, some of its text, and what to put there instead."""

MUTANTS = {
    "rules/order.py": {
        "trust clocks across hosts": (
            "    return operation.began - skew\n",
            "    return operation.began\n",
        ),
        "trust clocks after a ticket": ("max(operation.began - skew, ", "max(operation.began, "),
        "allow for skew on one host": (
            "first.ended < second.began",
            "first.ended + skew < second.began",
        ),
        "order by beginning": ("first.ended < second.began", "first.began < second.began"),
        "ignore tickets": ("handed_off(operation.after).get(host, 0))", "0)"),
    },
    "rules/history.py": {
        "a write in doubt is no candidate": ("(*found, *self._in_doubt)", "found"),
        "a replaced write stays a candidate": ("timeline.between(floor, ", "timeline.between(0, "),
        "a write during the read is no candidate": (
            "read.ended if host ==",
            "read.began if host ==",
        ),
        "any write replaces what is older than the install": (
            "return not self._preceding(read)",
            "return not self.revisions",
        ),
        "nothing replaces what is older than the install": (
            "return not self._preceding(read)",
            "return True",
        ),
    },
    "rules/facts.py": {
        "an aborted attempt leaves a revision": (
            'self.state == "committed" or self.state == "in-doubt"',
            'self.state != "no-effect"',
        ),
        "a partial value counts": (
            "digest if seen.content and not seen.partial",
            "digest if seen.content",
        ),
    },
    "rules/correlation.py": {
        "pick one of several writes": (
            "for revision in revisions}) > 1",
            "for revision in revisions}) > 99",
        ),
        "retries are several writes": (
            "{(revision.write, revision.record)",
            "{(revision.id, revision.record)",
        ),
        "forget a write's other attempts": (
            'Correlation("digest", attempts)',
            'Correlation("digest", attempts[:1])',
        ),
        "ignore values that cannot be compared": ("if is_doubtful:", "if False:"),
        "ignore the digest's key": (" or key_of(written) != key_of(seen)", ""),
        "pick one of several replaced writes": ("if len(replaced) > 1:", "if False:"),
        "a stale read is an ordinary one": (
            'Correlation("stale-read", replaced)',
            'Correlation("digest", replaced)',
        ),
        "a bypass is older than the install": (
            'Correlation("bypass", ',
            'Correlation("older-than-install", ',
        ),
        "ignore writes before the export": (
            "read.began, read.exported, ",
            "read.began, read.ended, ",
        ),
        "trust a token under a write": (
            "for revision in (*possible, *nearby))",
            "for revision in named)",
        ),
        "trust a token that was captured late": ("read.captured_at > read.began", "False"),
        "trust a token from after the read": (
            "if named and all(precedes(",
            "if False and all(precedes(",
        ),
        "ignore a diverged token": ("and claimed > latest", "and False"),
        "a write in doubt explains no token": ("r.ended == NEVER and r.version is None", "False"),
        "ignore a token that contradicts the value": (
            "revision.version not in (None, token)",
            "False",
        ),
    },
    "rules/assembly.py": {
        "overwrite a conflicting event": ("if first is not event and first != event:", "if False:"),
        "watermarks do not extend grace": ("max(turns[id].newest, mark.time)", "turns[id].newest"),
        "no outcome means committed": ('state="in-doubt",', 'state="committed",'),
        "a time-out ends the attempt": ('if outcome.state != "in-doubt":', "if True:"),
        "a retried job makes new writes": (
            "(branch and branch.ticket) or intent.branch",
            "intent.branch",
        ),
        "a repeated value is one write": (" {intent.occurrence}", ""),
        "ignore a cancellation": ("turn.cancelled.add(step.ticket)", "pass"),
    },
    "rules/spans.py": {
        "a span is exported at once": ("span.ended + export_delay", "span.ended"),
        "ignore the stated export time": ("span.exported_at or span.ended", "span.ended"),
        "believe a claim": ("claim.key not in keys", "False"),
    },
    "rules/completeness.py": {
        "ignore counts": ("if lost := branch.lost:", "if lost := 0:"),
        "seal an open branch": ("        if branch.count is None:", "        if False:"),
        "ignore tickets": ("if ticket.id not in done]", "if False]"),
        "a failed attempt redeems its ticket": (" and b.error is None", ""),
        "ignore `within`": ("ticket.time + ticket.within", "ticket.time"),
        "ignore writes in doubt": ("        if doubts:", "        if False:"),
        "ignore declared verdicts": ("    if turn.declared:", "    if False:"),
        "seal a turn with no root": (
            'known.outstanding.append(cause("no-root" if turn.foreign else "no-opening"))',
            "pass",
        ),
        "ignore a reported drop": ("if self.dropped or self.is_", "if self.is_"),
        "ignore a slow verdict's eviction": (">= counters.window_ms", ">= 1e9"),
        "quarantine any eviction": (">= counters.window_ms", ">= 0"),
        "no count is proof": ("known.is_counted = False", "pass"),
        "ignore the emitted count": ("if received < counters.emitted:", "if False:"),
        "a hole is never quarantined": (" or (self.lost and overdue)", ""),
        "a hole is quarantined at once": ("(self.lost and overdue)", "self.lost"),
        "ignore a breach": (" or self.breach or", " or"),
        "`none` needs no proof": ('"none" if known.is_whole and', '"none" if True and'),
        "`none` ignores claims": ("known.is_whole and not turn.claims", "known.is_whole"),
        "`no` needs no proof": ("if not known.is_whole or turn.claims:", "if False:"),
        "`yes` needs no proof": (
            "any(precedes(write, verdict, skew)",
            "any(not precedes(verdict, write, skew)",
        ),
        "hold no write": (
            "    if turn.identity is not None:\n        return 0",
            "    if True:\n        return 0",
        ),
    },
    "rules/identity.py": {
        "ignore a retired generation": ("(change.generation or 0) > generation", "False"),
        "ignore a generation from the future": ("if births and", "if False and"),
        "a later rotation breaks a turn": (
            "> generation and precedes(change, end, self._skew)",
            "> generation",
        ),
        "ignore a re-key": ("precedes(change, end, skew) and not is_revived", "False"),
        "the rotating turn is not exempt": ("change.turn == turn.id and", "False and"),
        "a re-key links no tenants": (" or other in self._links.get(tenant, ())", ""),
    },
    "rules/findings.py": {
        "ignore `shared`": (" or read.shared", ""),
        "ignore other tenants": ("if revision.tenant is None or ", "if True or "),
        "ignore a blocked write": ("and turn.is_blocked:", "and False:"),
        "ignore an outlived turn": ("if branch.outlived:", "if False:"),
        "ignore an eviction": ("if counters and counters.evicted:", "if False:"),
        "ignore a turn that never arrived": (
            "if turn.identity is None and turn.attempts:",
            "if False:",
        ),
        "a bypass waits for nothing": ('"bypass": Wait.WATERMARKS', '"bypass": Wait.NOTHING'),
    },
    "rules/lineage.py": {
        "a merge has no parents": ("intent.compaction is not None:", "False:"),
        "`derived_from` narrows nothing": (
            "if parents is None else parents",
            "if True else parents",
        ),
    },
    "rules/view.py": {
        "exposure stops at a hand-off": ("until[step.parent] = step.handed_at", "pass"),
    },
    "rules/streams.py": {
        "ignore holes": ("if run.first > before.last + 1", "if False"),
        "no producer falls silent": ("not self.final and now - self.newest > silence", "False"),
        "a producer touches no store": (
            "not self.stores or any(store in self.stores for store in stores)",
            "False",
        ),
        "ignore a rejection": ("sorted({*self.rejected, seq})", "[]"),
    },
    "ledger/judging/staleness.py": {
        "a late write of a like value changes nothing": ("or digest in digests\n", "\n"),
        "a late write changes no unverified read": (
            "if until >= first_",
            "if digest and until >= first_",
        ),
        "a late write replaces nothing": ("written < last_began + margin", "False"),
        "a late write of an unknown value changes nothing": ('or "" in digests', ""),
        "a late rotation changes nothing": ("return {trace for (trace,) in rows}", "return set()"),
        "a late write is on the reader's clock": ("0 if hosts == {host} else skew", "0"),
    },
    "queries/gaps.py": {
        "answers hold until now": ("min([self._snapshot.now, *behind])", "self._snapshot.now"),
        "findings do not wait for a hole": ("min([self.as_of, *awaited])", "self.as_of"),
        "a hole is no gap": ("if h.ended >= since", "if False"),
        "an unfinished turn is no gap": ("if not is_harmless(judged)]", "if False]"),
    },
    "queries/lineage/limits.py": {
        "an anonymous read is no gap": ("sorted(spread.anonymous)", "[]"),
    },
    "queries/lineage/sightings.py": {
        "a namespace's version reads no record": ("each[1].covers(node.key) and", "False and"),
    },
    "queries/nodes.py": {
        "a breached turn keeps its tenant": ("        if self.breach:", "        if False:"),
    },
    "queries/lineage/ancestors.py": {
        "origins pass through unproved reads": (
            "link.proved))\n                    if link.proved:",
            "True))\n                    if True:",
        ),
    },
}
