"""The table of targets must never say "met" of what was not measured."""

from benchmarks.harness.figures import Figures
from benchmarks.harness.targets import judge


def result(start, medians):
    figures = Figures({name: [value] for name, value in medians.items()}).summary()
    return next(row["result"] for row in judge(figures) if row["what"].startswith(start))


def test_with_no_figures_every_row_is_skipped():
    assert {row["result"] for row in judge({})} == {"skipped"}


def test_a_ratio_is_judged_only_against_the_measured_peer():
    ours = {"spans/100000/rate per s": 40_000}
    assert result("OTLP ingest", ours) == "peer skipped"
    assert result("OTLP ingest", ours | {"jaeger/rate per s": 20_000}) == "met"
    assert result("OTLP ingest", ours | {"jaeger/rate per s": 20_001}) == "missed"


def test_a_target_that_names_a_size_stays_open_below_it():
    peer = {"jaeger/fetch a trace ms": 1}
    assert result("show", peer | {"queries/1000000/show ms": 0.1}).startswith("open")
    assert result("show", peer | {"queries/10000000/show ms": 0.1}) == "met"


def test_memory_is_judged_in_the_worst_run_against_the_stricter_limit():
    runs = {"spans/100000/peak memory MiB": 100, "jaeger/peak memory MiB": 1000}
    assert result("Collector memory", runs) == "met"
    assert result("Collector memory", runs | {"evidence/1000/peak memory MiB": 161}) == "missed"
    assert result("Collector memory", runs | {"jaeger/peak memory MiB": 199}) == "missed"
