"""A ledger on PostgreSQL: point queries and their plans, then ingest through `whowrote serve`.

    python -m benchmarks.postgres --events 5000000 --requests 400

It starts a server with PostgreSQL's default, durable settings, unless `--url` names an empty
schema. The exit status is 1 if a plan scans a large table.
"""

import argparse
import json
import random
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import whowrote
from benchmarks import span_load
from benchmarks.workload import build_ledger
from tests.support.collector import Collector
from tests.support.postgres import PostgresServer, has_citus, sql
from whowrote.ledger.intake import backlog
from whowrote.ledger.opening import connect
from whowrote.ledger.postgres.citus import SHARDED_BY
from whowrote.ledger.postgres.session import PostgresSession
from whowrote.otlp.wire import PROTOBUF

SAMPLES, SENDERS = 300, 4
SMALL_BYTES = 400_000  # up to here the planner rightly prefers a scan


def measure(events=200_000, requests=400, url=None) -> dict:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if url is None:
            server = PostgresServer()
            stack.callback(server.remove)
            url = server.url
        build_ledger(home / "agents", events, ledger=url)
        sql(url, "VACUUM ANALYZE")
        with whowrote.open(home / "queries", ledger=url) as ledger:
            stored = ledger.audit(limit=1).account.stored
            results = {"events": stored, "bytes_per_event": round(_bytes(url) / stored)}
            for name, ids in _sample_ids(url).items():
                results[name] = _time(getattr(ledger, name), ids)
                results[name] |= _plans(ledger, getattr(ledger, name), ids[:20], _sizes(url))
        if has_citus(url):
            results["rows_per_worker"] = _rows_per_worker(url)
        if requests:
            results["ingest"] = _ingest(home / "collector", url, requests)
        return results


def _bytes(url):
    size = """SELECT SUM(pg_total_relation_size(oid)) FROM pg_class
        WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace"""
    sizes = [sql(url, size)[0][0]]
    if has_citus(url):
        sizes += (sql(url, "SELECT citus_total_relation_size(%s)", t)[0][0] for t in SHARDED_BY)
    return int(sum(sizes))


def _sizes(url):
    """Return the bytes of each table and shard, without indexes."""
    own = "SELECT relname, pg_relation_size(oid) FROM pg_class WHERE pg_table_is_visible(oid)"
    shards = """SELECT %s || '_' || shardid, result::bigint
        FROM run_command_on_placements(%s, 'SELECT pg_relation_size(''%%s'')')"""
    sharded = SHARDED_BY if has_citus(url) else ()
    return dict(sql(url, own) + [row for t in sharded for row in sql(url, shards, t, t)])


def _sample_ids(url):
    """Ids are hashes, so the lowest are a fair sample of old and new."""
    queries = {"show": "turn FROM turns", "blame": "revision FROM writes"}
    return {
        name: random.Random(1).sample(ids, len(ids))
        for name, source in queries.items()
        if (ids := [id for (id,) in sql(url, f"SELECT {source} ORDER BY 1 LIMIT {SAMPLES}")])
    }


def _time(query, ids):
    query(ids[0])
    times = []
    for id in ids[1:]:
        began = time.perf_counter()
        query(id)
        times.append((time.perf_counter() - began) * 1000)
    p95 = statistics.quantiles(times, n=20)[-1]
    return {"median_ms": round(statistics.median(times), 2), "p95_ms": round(p95, 2)}


def _plans(ledger, query, ids, sizes):
    """Explain every statement that the query sends, with its own parameters."""
    sent, execute, each = [], PostgresSession._execute, PostgresSession.each

    def one_by_one(session, statement, parameters):
        return [each(session, statement, [row])[0] for row in parameters]

    def note(session, statement, parameters):
        sent.append((statement, parameters))
        return execute(session, statement, parameters)

    with patch.multiple(PostgresSession, _execute=note, each=one_by_one):
        for id in ids:
            query(id)
    scanned, shards = set(), []
    with ledger.database.read() as session:
        for statement, parameters in sent:
            ((plan,),) = execute(session, f"EXPLAIN (FORMAT JSON) {statement}", parameters)
            for node in _nodes(plan):
                if _is_scan(node):
                    scanned.add(node["Relation Name"])
                shards += [node["Task Count"]] if "Task Count" in node else []
    large = {table for table in scanned if sizes[table] > SMALL_BYTES}
    result = {
        "statements": round(len(sent) / len(ids), 1),
        "table_scans": sorted(large),
        "scans_of_small_tables": sorted(scanned - large),
    }
    if shards:
        result["shard_visits"] = round(sum(shards) / len(ids), 1)
        result["most_shards_in_a_statement"] = max(shards)
    return result


def _nodes(plan):
    """Citus nests its workers' plans inside its own."""
    if isinstance(plan, dict):
        yield plan
    if isinstance(plan, dict | list):
        for child in plan.values() if isinstance(plan, dict) else plan:
            yield from _nodes(child)


def _is_scan(node):
    """A walk of a whole index is a table scan too, unless it is only for the inbox's last id."""
    kind = node.get("Node Type")
    is_walk = kind in ("Index Scan", "Index Only Scan") and "Index Cond" not in node
    return kind == "Seq Scan" or (is_walk and node["Relation Name"] != "inbox")


def _rows_per_worker(url):
    rows = Counter()
    for table in SHARDED_BY:
        counted = """SELECT nodename || ':' || nodeport, result::bigint
            FROM run_command_on_placements(%s, 'SELECT COUNT(*) FROM %%s')"""
        for worker, count in sql(url, counted, table):
            rows[worker] += count
    return dict(rows)


def _ingest(home, url, requests):
    turns = "SELECT COALESCE(SUM(spans), 0) FROM turns"
    before, size = sql(url, turns)[0][0], _bytes(url)
    now = time.time_ns()
    bodies = [span_load.encode(span_load.whole_turns(1, at, now)) for at in range(requests)]
    with Collector(home, ledger=url) as collector, closing(connect(url)) as database:

        def send(body):
            return collector.request("POST", "/v1/traces", body, headers={"Content-Type": PROTOBUF})

        began = time.monotonic()
        with ThreadPoolExecutor(SENDERS) as senders:
            spans = span_load.SPANS_PER_REQUEST * sum(
                reply.status == 200 for reply in senders.map(send, bodies)
            )
        acknowledged = time.monotonic() - began
        while backlog(database):
            time.sleep(0.02)
        seconds = time.monotonic() - began
        others = _children_cpu()
    if (judged := sql(url, turns)[0][0] - before) != spans:
        raise RuntimeError(f"{spans} spans were acknowledged, and {judged} are in the ledger")
    return {
        "spans": spans,
        "acknowledged_per_second": round(spans / acknowledged),
        "judged_per_second": round(spans / seconds),
        "collector_cpu_us_per_span": round((_children_cpu() - others) / spans * 1e6, 1),
        "bytes_per_span_before_text_is_indexed": round((_bytes(url) - size) / spans),
    }


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--events", type=int, default=200_000, help="the ledger's size")
    parser.add_argument("--requests", type=int, default=400, help="of spans, to measure ingest")
    parser.add_argument("--url", help="an empty schema on a server of your own, such as Citus")
    results = measure(**vars(parser.parse_args()))
    print(json.dumps(results, indent=2))
    sys.exit(bool(results["show"]["table_scans"] or results["blame"]["table_scans"]))


if __name__ == "__main__":
    main()
