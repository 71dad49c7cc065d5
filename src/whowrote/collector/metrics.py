"""The Prometheus metrics. No label holds anything that a sender chose."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import asdict
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from whowrote.collector.alerter import Alerter
from whowrote.collector.ingest import Ingest
from whowrote.collector.monitor import Monitor
from whowrote.rules.findings import FIXES


class Metrics(Collector):
    def __init__(self, ingest: Ingest, monitor: Monitor, alerter: Alerter | None) -> None:
        self._ingest, self._monitor, self._alerter = ingest, monitor, alerter
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._of_collector()
        yield from self._of_webhook()
        yield from self._of_ledger()

    def _of_collector(self) -> Iterator[Metric]:
        ingest = self._ingest
        requests = CounterMetricFamily("whowrote_requests", "OTLP requests.", labels=["status"])
        # Start each series at 0, or its first failure would show no increase to alert on.
        for status, count in (
            dict.fromkeys((200, 400, 401, 413, 503), 0) | ingest.requests
        ).items():
            requests.add_metric([str(status)], count)
        yield requests
        items = CounterMetricFamily(
            "whowrote_items", "Items received.", labels=["signal", "outcome"]
        )
        for signal in "traces", "logs":
            for outcome in "stored", "rejected", "ignored":
                items.add_metric([signal, outcome], ingest.items[signal, outcome])
        yield items
        yield _gauge("queue_bytes", "Requests that are not yet stored.", ingest.queued_bytes)
        yield _gauge("backlog_events", "Events that are not yet judged.", ingest.settler.backlog)
        yield _gauge("judging_lag_seconds", "Since all was last judged.", ingest.settler.lag)

    def _of_webhook(self) -> Iterator[Metric]:
        alerter = self._alerter
        posts = CounterMetricFamily("whowrote_webhook_posts", "Alerts.", labels=["outcome"])
        for outcome in "delivered", "failed":
            posts.add_metric([outcome], alerter.posts[outcome] if alerter else 0)
        yield posts
        seconds = alerter.failing_for if alerter else 0
        yield _gauge("webhook_failing_seconds", "How long alerts have been held up.", seconds)

    def _of_ledger(self) -> Iterator[Metric]:
        overview, audit = self._monitor.overview(), self._monitor.audit
        is_up = overview is not None and not self._ingest.storage_has_failed
        yield _gauge("ledger_up", "Whether the ledger can be read and written.", is_up)
        if overview is None:
            return
        lag = max(time.time() - overview.as_of.timestamp(), 0.0)
        yield _gauge("evidence_lag_seconds", "How far behind the slowest live producer is.", lag)
        yield _gauges("account", "Events and spans.", "entry", asdict(overview.account))
        yield _gauges("turns", "Turns.", "status", overview.turns)
        yield _gauges("reads", "Reads.", "correlation", overview.reads)
        rules = dict.fromkeys(FIXES, 0) | overview.rules
        yield _gauges("findings", "Findings that nobody has acknowledged.", "rule", rules)
        if (guarded := self._monitor.guarded) is not None:
            yield _gauge("high_suspects", "High suspects that nobody has dealt with.", guarded.high)
            yield _gauge("suspended_revisions", "Revisions that are withheld.", guarded.suspended)
            yield _gauge("unranked_traces", "Traces that wait to be ranked.", guarded.unranked)
        if audit is not None:
            states = Counter(producer.state for producer in audit.producers)
            counts = {"live": states["live"], "silent": states["silent"]}
            yield _gauges("producers", "Producers with no final count.", "state", counts)


def _gauge(name: str, description: str, value: float) -> Metric:
    return GaugeMetricFamily(f"whowrote_{name}", description, value)


def _gauges(name: str, description: str, label: str, values: Mapping[str, Any]) -> Metric:
    family = GaugeMetricFamily(f"whowrote_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
