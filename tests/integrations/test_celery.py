"""Against a real worker, with a pool of two processes, and a real Redis."""

import base64
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType

import celery
import pytest
import redis
from kombu.exceptions import EncodeError

import whowrote
from tests.support import celery_app as tasks
from tests.support.redis_server import redis_server
from whowrote.evidence.events import HandoffEvent
from whowrote.integrations.celery import FIELD
from whowrote.integrations.common.methods import Methods
from whowrote.testing.contract import of_kind

ROOT = Path(__file__).parents[2]

# Celery holds no memory. What "writes" here sends a task, always through `send_task`.
METHODS = Methods(
    writes="send_task apply_async delay retry replace add_to_chord",
    neither="""add_defaults add_periodic_task autodiscover_tasks broker_connection bugreport close
    config_from_cmdline config_from_envvar config_from_object connection connection_for_read
    connection_for_write connection_or_acquire create_task_cls default_connection default_producer
    either finalize gen_task_name now on_init prepare_config producer_or_acquire register_task
    select_queues set_current set_default setup_security signature start subclass_with_self task
    type_checker uses_utc_timezone worker_main AsyncResult add_around add_trail after_return
    annotate apply before_start bind chunks map on_bound on_failure on_replace on_retry on_success
    pop_request push_request run s send_event shadow_name si signature_from_request starmap
    start_strategy subtask subtask_from_request update_state""",
)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url, pytest.MonkeyPatch.context() as env:
        env.setenv("CELERY_BROKER_URL", url)
        env.setenv("CELERY_RESULT_BACKEND", url)
        with redis.Redis.from_url(url) as client:
            yield client
        tasks.app.close()


@contextmanager
def worker(home, *options):
    command = [sys.executable, "-m", "celery", "-A", tasks.__name__, "--quiet", "worker", *options]
    command += "--without-mingle", "--without-gossip", "--without-heartbeat"
    environment = {**os.environ, "WHOWROTE_HOME": str(home)}
    with subprocess.Popen(command, cwd=ROOT, env=environment) as process:
        try:
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def workers_home(broker, tmp_path_factory):
    home = tmp_path_factory.mktemp("celery") / "home"
    with worker(home, "--concurrency=2"):
        yield home


@pytest.fixture
def home(workers_home):
    whowrote.init(home=workers_home)
    return workers_home


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return result


def completed(ledger, turn):
    eventually(lambda: ledger.show(turn.id).turns[0].status == "complete")
    assert not [finding for finding in ledger.audit().findings if finding.turn == turn.id]
    return ledger.show(turn.id).turns[0]


def take(broker, queue):
    """Take a message from a queue that no worker reads, and decode its body."""
    message = json.loads(broker.rpop(queue))
    return message, json.loads(base64.b64decode(message["body"]))


def is_method(value):
    return isinstance(value, FunctionType | classmethod | staticmethod)


def test_every_public_method_of_an_app_and_a_task_is_classed():
    unclassified = METHODS.unclassified(celery.Celery, celery.Task)
    kinds = celery.Celery, celery.Task
    assert not {n for n in unclassified for k in kinds if is_method(vars(k).get(n))}


def test_a_task_points_to_its_app():
    with pytest.raises(whowrote.UsageError, match=r"watch\(app\)"):
        whowrote.watch(tasks.app.tasks[tasks.remember.name])
    with pytest.raises(whowrote.UsageError, match=r"watch\(app\)"):
        whowrote.watch(tasks.remember)


def test_each_write_belongs_to_the_turn_and_tenant_that_queued_it(ledger):
    turns = []
    for number in range(50):
        with whowrote.turn(tenant=f"t{number}") as turn:
            turns.append((turn, tasks.remember.delay(f"Tenant <{number}>")))

    for number, (turn, result) in enumerate(turns):
        assert result.get(60, interval=0.01) == f"Tenant <{number}>"
        [revision] = ledger.blame(f"Tenant <{number}>").matches
        assert (revision.turn, revision.tenant) == (turn.id, f"t{number}")
    assert completed(ledger, turns[-1][0]).mutations == "present"


@pytest.mark.parametrize("throw", [True, False])
def test_retries_are_attempts_of_one_write(ledger, throw):
    with whowrote.turn() as turn:
        tasks.flaky.delay(f"Retried, {throw}", throw)
    with whowrote.turn():
        [write] = completed(ledger, turn).writes

    assert (write.state, write.attempts) == ("committed", 3)


def test_a_task_that_fails_for_good_releases_its_ticket(ledger):
    with whowrote.turn() as turn:
        tasks.doomed.delay("Doomed")

    assert [write.attempts for write in completed(ledger, turn).writes] == [2]


def test_a_turn_stays_open_while_a_retry_waits(ledger):
    with whowrote.turn() as turn:
        result = tasks.postponed.delay("Later")
    eventually(lambda: result.state == "RETRY")

    [shown] = ledger.show(turn.id).turns
    assert (shown.status, shown.mutations) == ("open", "unknown")


@pytest.mark.parametrize(
    ("canvas", "writes"),
    [
        (lambda: tasks.remember.si("Chain 1") | tasks.remember.si("Chain 2"), 2),
        (lambda: celery.chord(map(tasks.remember.si, "xy"), tasks.remember.si("Chord")), 3),
        (lambda: tasks.doomed.si("Fails").on_error(tasks.remember.si("Errback")), 2),
        (lambda: tasks.replaced.si("Replaced"), 2),
        (lambda: tasks.ignored.si("Ignored"), 1),
        (lambda: tasks.remember.si("Expired").set(expires=-1), 0),
    ],
    ids=["chain", "chord", "errback", "replace", "ignore", "expired"],
)
def test_a_turn_completes_only_with_all_that_followed_from_its_task(ledger, canvas, writes):
    with whowrote.turn() as turn:
        canvas().delay()

    assert len(completed(ledger, turn).writes) == writes


def test_the_ticket_is_in_the_body_and_outlives_the_headers(broker, ledger):
    with whowrote.turn() as turn:
        tasks.remember.apply_async(["Moved"], queue="parked")
    message, (args, kwargs, embedded) = take(broker, "parked")
    assert (args, kwargs) == (["Moved"], {})
    assert embedded[FIELD] not in json.dumps([message["headers"], message["properties"]])

    message["headers"] = {name: message["headers"][name] for name in ("task", "id")}
    broker.lpush("celery", json.dumps(message))
    assert [write.key for write in completed(ledger, turn).writes] == ["Moved"]


def test_a_task_with_a_malformed_ticket_cannot_write_to_a_store_of_its_own(broker, ledger):
    result = tasks.remember.apply_async(["Orphan"], headers={FIELD: "ww1-cut-short"})

    with pytest.raises(whowrote.UnattributedMutationError, match="malformed"):
        result.get(60, interval=0.01)
    assert not broker.hexists("notes", "Orphan")
    assert "unattributed-write" in {finding.rule for finding in ledger.audit().findings}


def test_a_task_with_no_ticket_gets_a_turn_of_unknown_origin(broker, ledger):
    tasks.remember_for.delay("Sent by a scheduler", "4417").get(60, interval=0.01)

    [written] = ledger.blame("Sent by a scheduler").matches
    [turn] = ledger.show(written.turn).turns
    assert (turn.name, turn.user) == (f"{tasks.remember_for.name} (unknown origin)", "4417")


def test_a_scheduled_task_opens_its_own_turn(ledger):
    tasks.scheduled.delay("Nightly").get(60, interval=0.01)

    assert ledger.blame("Nightly").matches[0].turn


def test_a_countdown_extends_the_grace_period(home, evidence):
    with whowrote.turn():
        tasks.remember.apply_async(["Tomorrow"], countdown=86400, queue="tomorrow")

    assert of_kind(HandoffEvent, evidence)[0].within / 1e9 == pytest.approx(86400, abs=60)


def test_a_message_that_cannot_be_encoded_leaves_no_ticket_behind(ledger):
    with whowrote.turn() as turn, pytest.raises(EncodeError):
        tasks.remember.delay(object())

    assert completed(ledger, turn).mutations == "none"


def test_an_eager_task_runs_in_the_callers_turn(ledger):
    with whowrote.turn() as turn:
        tasks.remember.apply(["Eager"], throw=True)

    assert [write.key for write in completed(ledger, turn).writes] == ["Eager"]


def test_only_a_watched_app_adds_a_ticket_and_nothing_else(broker, home):
    with whowrote.turn(), celery.Celery(set_as_current=False) as plain:
        for app in (plain, tasks.app):
            app.send_task("anything", [1], {"two": 2}, queue="compared")
    (_, unwatched), (_, watched) = take(broker, "compared"), take(broker, "compared")

    assert watched[2].pop(FIELD)
    assert watched == unwatched


def test_the_first_message_protocol_carries_a_ticket_too(ledger):
    with whowrote.watch(celery.Celery(set_as_current=False)) as app, whowrote.turn() as turn:
        app.conf.task_protocol = 1
        app.send_task(tasks.remember.name, ["Old protocol"])

    assert [write.key for write in completed(ledger, turn).writes] == ["Old protocol"]


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_worker_that_shuts_down_has_delivered_all_its_evidence(broker, tmp_path, pool):
    home = tmp_path / "own"
    whowrote.init(home=home)
    with worker(home, f"--pool={pool}", "--concurrency=2", f"--queues={pool}"):
        with whowrote.turn() as turn:
            results = [tasks.remember.apply_async([f"Last {n}"], queue=pool) for n in range(4)]
        for result in results:
            result.get(60, interval=0.01)

    assert len(list(home.glob("*/*/state"))) == 1  # a finished journal is removed: this is ours
    with whowrote.open() as ledger:
        assert len(completed(ledger, turn).writes) == 4
