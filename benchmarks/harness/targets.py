"""The targets, and whether the figures meet them.

A target that is a ratio is judged only against that peer's figure in the same results. One that
names a size is judged only at that size.
"""

from benchmarks.harness.figures import number, spread


def sizes_of(figures, part):
    names = (name.split("/") for name in figures)
    return sorted({int(name[1]) for name in names if name[0] == part})


def compared_size(figures):
    """Return the size that Jaeger was given too, or without Jaeger the smallest."""
    sizes, held = sizes_of(figures, "spans"), figures.get("jaeger/spans held", {}).get("median")
    return next((size for size in sizes if held is None or 0 <= held - size < 512), 0)


def judge(figures):
    rows = []

    def median(name):
        return figures.get(name, {}).get("median", 0)

    def row(what, name, limit=None, *, ratio=None, of=None, least=False, at=None):
        """`at` is the size that was measured, and the size that the target names."""
        ours, peer = figures.get(name), figures.get(of)
        limits = [limit, ratio * peer["median"] if peer else None]
        target = min(filter(None, limits), default=None)
        if ours is None or target is None:
            verdict = "skipped" if ours is None else "peer skipped"
        else:
            is_met = ours["median"] >= target if least else ours["median"] <= target
            verdict = "met" if is_met else "missed"
            if at and at[0] < at[1]:
                verdict = f"open: {'within' if is_met else 'outside'} it at {at[0]:,.0f}"
        against = peer and {"name": of, "ratio": ratio, **peer}
        bound = {"at least" if least else "at most": target}
        rows.append({"what": what, "whowrote": ours, "peer": against, **bound, "result": verdict})

    for where, clock in ("calling thread", "thread"), ("whole process", "process"):
        what, stock = f"A watched write, {where}, µs of CPU", f"agent/otel/span, {clock} µs"
        row(what, f"agent/whowrote/write, {clock} µs", ratio=0.25, of=stock)

    spans, evidence = (sizes_of(figures, part) or [0] for part in ("spans", "evidence"))
    compared, rate = compared_size(figures), "rate per s"
    for size in spans:
        what = f"OTLP ingest of {size:,}, spans/s" if size else "OTLP ingest, spans/s"
        row(what, f"spans/{size}/{rate}", ratio=2, of=f"jaeger/{rate}", least=True)
    for size in evidence:
        what = f"SDK evidence, {size:,} events, events/s" if size else "SDK evidence, events/s"
        row(what, f"evidence/{size}/{rate}", ratio=2, of=f"jaeger/{rate}", least=True)
    for traffic in "small requests", "spread traces":
        ours, theirs = (f"traffic/{traffic}/{who}/{rate}" for who in ("whowrote", "jaeger"))
        row(f"OTLP ingest of {traffic}, spans/s", ours, ratio=2, of=theirs, least=True)
    for part, size in ("evidence", evidence[-1]), ("spans", spans[-1]):
        name, at = f"{part}/{size}/last tenth to empty ratio", (size, 10**7)
        row(f"Ingest of {part} at 10 million, to an empty ledger's", name, 0.8, least=True, at=at)

    memory, disk = "peak memory MiB", "disk per item bytes"
    peaks = [f"spans/{n}/{memory}" for n in spans] + [f"evidence/{n}/{memory}" for n in evidence]
    what = "Collector memory in its worst run, summed peak RSS, MiB"
    row(what, max(peaks, key=median), 160, ratio=0.5, of=f"jaeger/{memory}")
    name = f"spans/{compared or spans[0]}/{disk}"
    row("Disk per span, bytes", name, 420, ratio=1 / 3, of=f"jaeger/{disk}")

    size = max(sizes_of(figures, "queries"), default=0)
    asked = f"queries/{size}"
    for query in "show", "blame by id":
        what, fetch = f"{query} at 10 million events, ms", "jaeger/fetch a trace ms"
        row(what, f"{asked}/{query} ms", ratio=0.5, of=fetch, at=(size, 10**7))
    at = median(f"{asked}/revisions"), 10**6
    for text in "a phrase", "a rare word", "a common word":
        row(f"blame {text} at 1 million revisions, ms", f"{asked}/blame {text} ms", 50, at=at)
    at = median(f"{asked}/descendants"), 10_000
    row("impact with 10,000 descendants, ms", f"{asked}/impact ms", 1000, at=at)

    commands = f"commands/{max(sizes_of(figures, 'commands'), default=0)}"
    row("import whowrote, ms", "start/import whowrote ms", 100)
    row("A query on the command line (blame by id), s", f"{commands}/blame by id s", 0.6)
    row("serve ready, s", f"{commands}/serve ready s", 1.5)
    row("Install without extras, MiB", "install/whowrote MiB", 85)
    return rows


def table(rows):
    """Return Markdown that also lines up in a terminal. Figures are medians, with their ranges."""
    lines = [("What", "whowrote", "Peer", "Target", "Result")]
    for row in rows:
        ours, peer = row["whowrote"], row["peer"]
        sign, target = ("≥", row["at least"]) if "at least" in row else ("≤", row["at most"])
        lines.append(
            (
                row["what"],
                spread(ours) if ours else "",
                f"{peer['name'].split('/')[-2]} {spread(peer)}" if peer else "",
                f"{sign} {number(target)}" if target else "",
                row["result"],
            )
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
