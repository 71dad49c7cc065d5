"""The collector's long trials: kill -9 under load, an outage under an agent, and a full disk.

    python -m benchmarks.collector_faults kills --times 20
    python -m benchmarks.collector_faults outage --seconds 60
    python -m benchmarks.collector_faults full-disk /mnt/small
    python -m benchmarks.collector_faults postgres --times 2 --disk /mnt/small

Run it from the repository's root. `full-disk` needs a folder on a small file system of its own,
such as `mount -t tmpfs -o size=64m tmpfs /mnt/small`. `postgres` has two collectors, and each fault
comes by itself and during an erasure. Its disk, which is optional, needs 500 MiB. Each trial prints
JSON, or fails.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import whowrote
from tests.support.cluster import Cluster
from tests.support.collector import Collector, eventually
from tests.support.faults import (
    Load,
    assert_each_is_there_once,
    ledger_of,
    restart_under_load,
)
from tests.support.postgres import PostgresServer
from whowrote import runtime

SMALL_DISK_BYTES = 512 << 20


def kills(folder: Path, times: int) -> dict[str, object]:
    with Collector(folder) as collector:
        load, statuses = restart_under_load(collector, times)
        assert_each_is_there_once(collector, load.acknowledged)
    assert load.interrupted, "no kill hit a request"
    return {
        "kills": len(statuses),
        "requests_cut_off": load.interrupted,
        "turns_acknowledged_and_found_once": sum(map(len, load.acknowledged)),
    }


def outage(folder: Path, seconds: float) -> dict[str, object]:
    with Collector(folder / "collector") as collector:
        whowrote.init(home=folder / "agent", endpoint=collector.url)
        store = whowrote.watch({}, name="prefs")

        def work(seconds: float) -> list[float]:
            durations, deadline = [], time.monotonic() + seconds
            while time.monotonic() < deadline:
                began = time.perf_counter()
                with whowrote.turn(user="4417"):
                    store[f"key {len(durations) % 500}"] = f"{began} " * 10
                durations.append((time.perf_counter() - began) * 1e6)
                time.sleep(0.005)
            return durations

        phases = {"before": work(10)}
        collector.kill()
        phases["during"] = work(seconds)
        collector.start()
        phases["after"] = work(10)
        assert whowrote.flush(60)
        runtime.reset()
        with ledger_of(collector) as ledger:
            audit = ledger.audit()
    turns = sum(map(len, phases.values()))
    assert (audit.turns["complete"], audit.findings, audit.exhaustive) == (turns, [], True)
    return {
        "turns_run_and_complete": turns,
        "median_turn_us": {k: round(statistics.median(v)) for k, v in phases.items()},
        "p99_turn_us": {k: round(statistics.quantiles(v, n=100)[98]) for k, v in phases.items()},
    }


def require_small_disk(folder: Path) -> None:
    if shutil.disk_usage(folder).total > SMALL_DISK_BYTES:
        raise SystemExit(
            f"This trial fills the disk. Give one of {SMALL_DISK_BYTES >> 20} MiB or less."
        )


def on_postgres(folder: Path, times: int, small_disk: Path | None) -> dict[str, object]:
    if small_disk:
        require_small_disk(small_disk)
    server = PostgresServer("max_wal_size=48MB", "min_wal_size=32MB", parent=small_disk)
    try:
        with Cluster(server, server.url, folder).under_load(0.25) as cluster:
            faults = [cluster.kill_a_collector, cluster.crash_the_server]
            if small_disk:
                faults.append(lambda: cluster.fill_the_disk(small_disk / "ballast"))
            for moment in islice(cycle(("before", "after")), times):
                for fault in faults:
                    fault()
                    cluster.await_progress()
                for fault in None, *faults:
                    cluster.erase_during(fault, moment)
        return {
            "faults": times * (2 * len(faults) + 1),
            "erasures": times * (len(faults) + 1),
            "answers": cluster.load.statuses,
            "turns_acknowledged_and_found_once": cluster.assert_nothing_is_lost_or_left(),
        }
    finally:
        server.remove()


def full_disk(folder: Path) -> dict[str, object]:
    require_small_disk(folder)
    ballast = folder / "ballast"
    with Collector(folder / "collector") as collector:
        with Load(collector).running() as load:
            eventually(lambda: len(load.acknowledged) > 10)
            with suppress(OSError), ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(1 << 16))
            eventually(lambda: collector.get("/readyz").status == 503)
            time.sleep(5)
            before = len(load.acknowledged)
            ballast.unlink()
            eventually(lambda: len(load.acknowledged) > before + 10)
        eventually(lambda: collector.get("/readyz").status == 200)  # once judging has been retried
        assert_each_is_there_once(collector, load.acknowledged)
    assert set(load.statuses) == {200, 503}
    return {
        "answers": load.statuses,
        "turns_acknowledged_and_found_once": sum(map(len, load.acknowledged)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    trials = parser.add_subparsers(dest="trial", required=True)
    trials.add_parser("kills").add_argument("--times", type=int, default=20)
    trials.add_parser("outage").add_argument("--seconds", type=float, default=60)
    trials.add_parser("full-disk").add_argument("disk", type=Path)
    shared = trials.add_parser("postgres")
    shared.add_argument("--times", type=int, default=2)
    shared.add_argument("--disk", type=Path, dest="small_disk")
    options = vars(parser.parse_args())
    named = {"kills": kills, "outage": outage, "full-disk": full_disk, "postgres": on_postgres}
    trial = named[options.pop("trial")]
    with tempfile.TemporaryDirectory(dir=options.pop("disk", None)) as folder:
        print(json.dumps(trial(Path(folder), **options)))


if __name__ == "__main__":
    main()
