"""Draws the results as bars, beside the peers': `python -m benchmarks.chart [RESULTS]`."""

import sys
from html import escape
from pathlib import Path

from benchmarks.harness.figures import load, number
from benchmarks.harness.options import ROOT
from benchmarks.harness.targets import compared_size, sizes_of

RESULTS, PICTURE = ROOT / "benchmarks/results.json", ROOT / "docs/images/performance.svg"
PANEL, LABEL, BAR, ROW, MARGIN = 420, 118, 215, 24, 24
# It has a background of its own, as a page's theme need not be the browser's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --theirs: #9ea7b0 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --ours: #4493f8; --theirs: #656c76 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-weight: 600; font-size: 14px } .note { font-size: 12px; fill: var(--faint) }
.paper { fill: var(--paper) } .ours { fill: var(--ours) } .theirs { fill: var(--theirs) }
"""


def panels(figures):
    spans, size = f"spans/{compared_size(figures)}", max(sizes_of(figures, "queries"), default=0)

    def backends(ours, name):
        peers = {peer: f"{peer.lower()}/{name}" for peer in ("Jaeger", "MLflow", "Phoenix")}
        return {"whowrote": f"{ours}/{name}", **peers}

    def agents(clock):
        stock = f"agent/otel/span, {clock} µs"
        return {"whowrote": f"agent/whowrote/write, {clock} µs", "OTel SDK span": stock}

    show = backends("", "fetch a trace ms") | {"whowrote": f"queries/{size}/show ms"}
    yield "A write, in the calling thread", "µs of CPU; less is better", agents("thread")
    yield "A write, shipped to a collector", "µs of CPU; less is better", agents("process")
    yield "OTLP ingest", "spans/s until queryable; more is better", backends(spans, "rate per s")
    yield "Collector memory", "peak MiB; less is better", backends(spans, "peak memory MiB")
    yield "Disk per span", "bytes; less is better", backends(spans, "disk per item bytes")
    yield "Fetch one trace", "ms; whowrote in process, peers over HTTP; less is better", show


def panel(title, note, bars):
    yield f'<text class="title" y="14">{escape(title)}</text>'
    yield f'<text class="note" y="31">{escape(note)}</text>'
    for place, (label, value) in enumerate(bars.items()):
        top, width = 42 + place * ROW, max(1.5, BAR * value / max(bars.values()))
        kind = "ours" if label == "whowrote" else "theirs"
        yield f'<text y="{top + 13}">{escape(label)}</text>'
        yield f'<rect class="{kind}" x="{LABEL}" y="{top}" width="{width:.1f}" height="17" rx="2"/>'
        yield f'<text x="{LABEL + width + 6:.1f}" y="{top + 13}">{number(value)}</text>'


def draw(path):
    """The project's own results go to the manual; any others are drawn beside their file."""
    figures, shapes, top, count, tallest = load(path)["figures"], [], MARGIN, 0, 0
    for title, note, names in panels(figures):
        bars = {label: figures[name]["median"] for label, name in names.items() if name in figures}
        if "whowrote" not in bars:
            continue
        if count % 2 == 0:
            top, tallest = top + tallest, 0
        shapes += [f'<g transform="translate({MARGIN + count % 2 * PANEL} {top})">']
        shapes += [*panel(title, note, bars), "</g>"]
        count, tallest = count + 1, max(tallest, 62 + len(bars) * ROW)
    if not shapes:
        return
    width, height = 2 * PANEL + MARGIN, top + tallest
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">',
        f"<title>whowrote beside its peers: medians</title><style>{STYLE}</style>",
        f'<rect class="paper" width="{width}" height="{height}" rx="8"/>',
        *shapes,
        "</svg>\n",
    ]
    picture = PICTURE if path == RESULTS else path.with_suffix(".svg")
    picture.parent.mkdir(parents=True, exist_ok=True)
    picture.write_text("\n".join(lines))


if __name__ == "__main__":
    draw(Path(sys.argv[1]).absolute() if sys.argv[1:] else RESULTS)
