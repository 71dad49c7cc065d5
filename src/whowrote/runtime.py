"""Joins the SDK to its sink, and queries to their ledger. Both are imported only when needed."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from whowrote.errors import LedgerError, UsageError, WhowroteError
from whowrote.sdk.binding import bind
from whowrote.sdk.blocking import brief_blocking
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.sdk.recovery import take_in
from whowrote.sdk.scopes import names
from whowrote.sdk.screening import Screen, Screening, require_screen
from whowrote.sdk.sink import Reopening, Sink
from whowrote.sdk.startup import check_home, require_digest_key
from whowrote.sdk.turns import Turn
from whowrote.settings import Settings, load_settings

if TYPE_CHECKING:
    from whowrote.ledger.database import Database
    from whowrote.queries.api import Ledger

Path = str | os.PathLike[str]
CatchUp = Callable[[], dict[str, int]]


def make_sink(settings: Settings) -> Sink:
    if settings.endpoint:
        from whowrote.otlp.exporter import CollectorSink

        lister = settings.suspensions_endpoint
        other = CollectorSink(lister, settings.token) if lister else None
        return CollectorSink(settings.endpoint, settings.token, lister=other)
    return Reopening(partial(_ledger_sink, settings), settings.ledger_url)


def _ledger_sink(settings: Settings, database: "Database | None" = None) -> Sink:
    from whowrote.ledger.sink import LedgerSink

    return LedgerSink(settings, database)


def init(
    *,
    home: Path | None = None,
    endpoint: str | None = None,
    ledger: str | None = None,
    token: str | None = None,
    strict: bool | None = None,
    content: bool | None = None,
    verdicts: Iterable[str] = (),
    trusted: Iterable[str] | None = None,
    service_users: Iterable[str] | None = None,
    screen: Screen | None = None,
) -> None:
    """Set the SDK up, before any turn. Optional: what is left out comes from `WHOWROTE_*`.

    `strict=True` refuses every write that has no turn or cannot be journalled, and `strict=False`
    refuses none. By default, a write to a watched store always goes through. `content=False`
    keeps only digests. `verdicts` names the decisions that every turn must get. `trusted` names
    the tools and documents whose text is as good as the user's own. `service_users` may read any
    user's memories without a finding. `screen(write)` is asked before each write, and may allow,
    flag or refuse it.
    """
    settings = load_settings(
        home=home,
        endpoint=endpoint,
        ledger=ledger,
        token=token,
        strict=strict,
        content=content,
        trusted=None if trusted is None else names(trusted),
        service_users=None if service_users is None else names(service_users),
    )
    declared, running = names(verdicts), process.started
    if screen is not None:
        require_screen(screen)
    if running is not None and running.running:  # a new producer would cut those turns short
        in_use = running.screening and running.screening.screen
        if (running.settings, running.verdicts, in_use) == (settings, declared, screen):
            return
        raise UsageError("Settings cannot change while a turn is open. Call init() at start-up.")
    with brief_blocking():
        check_home(settings)
        process.configure(partial(_producer, settings, declared, _screening(screen)))
    process.producer()
    if content is not None:  # or a worker that this process spawns would keep content after all
        os.environ["WHOWROTE_CONTENT"] = str(settings.content).lower()


def _screening(screen: Screen | None) -> Callable[[], Screening] | None:
    if screen is None:
        return None
    from whowrote.screens import ProposedWrite

    return partial(Screening, screen, ProposedWrite)


def _producer(
    settings: Settings,
    verdicts: tuple[str, ...] = (),
    screening: Callable[[], Screening] | None = None,
) -> LocalProducer:
    """Make this process's producer.

    A finaliser may write as Python exits, when nothing can be imported or shipped. The sink is
    then never made, and the journal waits for the next process.
    """
    make = partial(make_sink, settings)
    sink = Reopening(make, "") if sys.is_finalizing() else make()
    return LocalProducer(settings, sink, verdicts, screening() if screening else None)


def reset() -> None:
    """Finish this process's stream, and read the environment again at the next event."""

    folder, has_begun = "", False

    def from_environment() -> Settings:
        """Keep to the first event's working directory, even in a child that has left it."""
        nonlocal folder
        if not has_begun:
            with suppress(FileNotFoundError):  # it was deleted
                folder = os.getcwd()
        return load_settings(os.environ, folder)

    def make() -> LocalProducer:
        nonlocal has_begun
        settings, has_begun = from_environment(), True
        return _producer(settings)

    process.configure(make, lambda: _check(from_environment()))


def _check(settings: Settings) -> None:
    """Check the settings without starting anything, as the program may yet call `init` or fork."""
    require_digest_key(settings)
    if settings.endpoint:
        make_sink(settings).close()
    check_home(settings)


def flush(timeout: float = 30.0) -> bool:
    """Wait for the ledger. True only if all evidence so far is in it."""
    return process.producer().flush(timeout)


def open(
    home: Path | None = None,
    *,
    ledger: str | None = None,
    endpoint: str | None = None,
    token: str | None = None,
    admin_token: str | None = None,
) -> "Ledger":
    """Open a ledger for queries. With no arguments, it is the one that this process writes to.

    With an `endpoint`, it is that collector's, and `token` is the collector's read token.
    Actions through a collector, such as `suspend`, need its `admin_token`.
    """
    running = process.started
    if running is not None and home is ledger is endpoint is token is admin_token is None:
        return open_with(running.settings)
    if ledger is not None and endpoint is None:
        endpoint = ""  # a ledger that is named outranks WHOWROTE_ENDPOINT
    tokens = {"read_token": token, "admin_token": admin_token}
    return open_with(
        load_settings(os.environ, home=home, ledger=ledger, endpoint=endpoint, **tokens)
    )


def open_with(settings: Settings) -> "Ledger":
    """Open a ledger with these settings. With an endpoint, queries go to that collector's API."""
    if settings.endpoint:
        from whowrote.queries.remote import RemoteLedger

        return RemoteLedger(settings.endpoint, settings, _catch_up_remotely(settings))
    from whowrote.ledger.opening import connect
    from whowrote.queries.api import Ledger

    is_ours = process.started is not None and process.started.settings.home == settings.home
    has_evidence = is_ours or any(settings.journals.glob("*/state")) or has_hook(settings)
    database = connect(settings.ledger_url, create=has_evidence)
    return Ledger(database, settings, catch_up_locally(settings, database))


def has_hook(settings: Settings) -> bool:
    """Say whether `whowrote hook` has ever taken an event in this home."""
    return os.path.isdir(os.path.join(settings.home, "hook"))


def flush_hook(settings: Settings) -> None:
    """Put the events that `whowrote hook` has noted in this home into its journals."""
    if has_hook(settings):
        from whowrote.hook.flushing import flush_notes

        flush_notes(settings)


def catch_up_locally(settings: Settings, database: "Database") -> CatchUp:
    return partial(_catch_up, settings, _ledger_sink(settings, database))


def _catch_up_remotely(settings: Settings) -> CatchUp:
    sink = make_sink(settings)

    def catch_up() -> dict[str, int]:
        try:
            with closing(sink):
                return _catch_up(settings, sink)
        except WhowroteError as error:
            waiting = f"Evidence is waiting in {settings.journals}, and an answer would miss it."
            raise LedgerError(f"{waiting} {error}") from error

    return catch_up


def _catch_up(settings: Settings, sink: Sink) -> dict[str, int]:
    """Deliver every journal in the home, this process's too, so that a query sees them."""
    running = process.started
    if running is not None and running.settings.home == settings.home:
        running.mark_if_behind()
    flush_hook(settings)
    journals = settings.journals
    try:
        has_any = bool(os.listdir(journals))  # far quicker than the glob that would find none
    except OSError:
        has_any = False
    return take_in(journals, sink, living=True) if has_any else {}


Turn.binder = bind
reset()
