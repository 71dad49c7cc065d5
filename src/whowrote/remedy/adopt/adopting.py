"""Records what a live store holds now, as the baseline for everything that happens to it later."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from msgspec import Struct

from whowrote import runtime
from whowrote.errors import AdoptionError, LedgerError, UsageError, WhowroteError
from whowrote.evidence.events import Baseline, Identity
from whowrote.evidence.ids import namespace_id, record_id, store_id
from whowrote.queries.api import Ledger
from whowrote.remedy.adopt.owners import Identify, Owner, identifier
from whowrote.remedy.live.opening import opened_stores
from whowrote.remedy.live.steps import Progress, unseen
from whowrote.remedy.live.stores import Stores
from whowrote.sdk.access import Access, FullListing, FullRecord
from whowrote.sdk.memory import Memory
from whowrote.sdk.process import process
from whowrote.sdk.scopes import Scope
from whowrote.sdk.turns import Turn

TURN_NAME = "adopt"
BATCH = 500
FLUSH_SECONDS = 120.0


class AdoptedStore(Struct):
    store: str
    adopted: int = 0
    without_user: int = 0  # of those that were adopted
    known: int = 0  # the ledger already had these, from a write or from an earlier `adopt`
    complete: bool = False  # the store was listed to its end

    @property
    def listed(self) -> int:
        return self.adopted + self.known


class Adoption(Struct):
    stores: list[AdoptedStore]


def adopt(
    *stores: object, owner: str | Owner | None = None, progress: Progress = unseen
) -> Adoption:
    """Record each record that the ledger does not have yet. The stores are only read.

    `owner` says whose a record is: a pattern such as `"memories.{user}/*"`, or a function of its
    namespace, key and value. If a run stops early, the next one goes on from there.
    """
    if not stores:
        raise UsageError("Say what to adopt, as in whowrote.adopt(store) or --store app:store.")
    identify, result = identifier(owner), Adoption([])
    process.producer()  # so that a new ledger is made
    with opened_stores(stores) as opened, runtime.open() as ledger:
        for name, reached in Stores(opened).by_name.items():
            result.stores.append(tally := AdoptedStore(name))
            with _saying_how_far(tally):
                for memory, access in reached:
                    _Adopter(ledger, memory, identify, tally).run(access, progress)
            tally.complete = True
    return result


@contextmanager
def _saying_how_far(tally: AdoptedStore) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        message = (
            f"Adopting {tally.store!r} stopped after {tally.listed:,} record(s), of which "
            f"{tally.adopted:,} were new to the ledger. Nothing is assumed about the rest. Run it "
            "again to go on."
        )
        if not isinstance(error, Exception):  # such as Ctrl-C
            error.add_note(message)
            raise
        cause = error if isinstance(error, WhowroteError) else f"{type(error).__name__}: {error}"
        raise AdoptionError(f"{message} The cause was: {cause}") from error


class _Adopter:
    def __init__(
        self, ledger: Ledger, memory: Memory, identify: Identify, tally: AdoptedStore
    ) -> None:
        self._ledger, self._memory, self._identify, self._tally = ledger, memory, identify, tally

    def run(self, access: Access, progress: Progress) -> None:
        name, stage = self._memory.name, f"Adopting {self._memory.name}"
        is_whole = not isinstance(access, FullListing) or access.lists_every_namespace
        scopes = {store_id(name)} if is_whole else set()
        progress(stage, self._tally.listed, None)
        # Ctrl-C reaches only the main thread, so it cannot leave a batch half recorded.
        with ThreadPoolExecutor(1, "whowrote-adopt") as worker:
            for batch in _batches(_records_of(access)):
                if not is_whole:
                    scopes.update(namespace_id(name, record.namespace) for record in batch)
                worker.submit(self._record, self._new_by_owner(batch)).result()
                progress(stage, self._tally.listed, None)
            worker.submit(self._finish, scopes).result()

    def _new_by_owner(
        self, batch: list[FullRecord]
    ) -> dict[tuple[str | None, ...], list[FullRecord]]:
        """Group the records that the ledger lacks by their owners.

        A record that already has a writer keeps that writer, even if its value has since changed
        unwatched.
        """
        by_id = {record_id(self._memory.name, *record[:2]): record for record in batch}
        known = set(self._ledger.recorded(list(by_id)))
        groups: dict[tuple[str | None, ...], list[FullRecord]] = {}
        for id, record in by_id.items():
            if id not in known:
                who = self._identify(*record[:3])
                groups.setdefault((who.tenant, who.user), []).append(record)
        self._tally.known += len(known)
        return groups

    def _record(self, groups: dict[tuple[str | None, ...], list[FullRecord]]) -> None:
        keeps_options = process.producer().settings.content  # a vector gives its text away
        for (tenant, user), records in groups.items():
            with _adopting_turn(Identity(tenant, user)):
                for namespace, key, value, options, version in records:
                    attempt = self._memory.write(
                        namespace, key, value, options=options if keeps_options else None
                    )
                    attempt.intent.adopted = attempt.needs_journal = True
                    with attempt:
                        attempt.version = version
                    self._tally.adopted += 1
                    self._tally.without_user += user is None
        if groups:
            _flush()

    def _finish(self, scopes: Iterable[str]) -> None:
        """Record that the listing is complete. From now on, an unlisted record counts as absent."""
        with _adopting_turn(Identity()) as turn:
            turn.producer.emit(turn.branch, Baseline(*turn.header, tuple(sorted(scopes))))
        _flush()


def _adopting_turn(identity: Identity) -> Scope:
    return Scope(lambda: Turn(identity, (), TURN_NAME, outer=None))


def _flush() -> None:
    """Wait for the ledger, so that the journal stays small and the next lookup sees this batch."""
    if not runtime.flush(FLUSH_SECONDS):
        raise LedgerError("The ledger has not taken all of the evidence. Run `whowrote doctor`.")


def _records_of(access: Access) -> Iterable[FullRecord]:
    if isinstance(access, FullListing):
        return access.full_records()
    return (FullRecord(str(namespace), str(key), it) for namespace, key, it in access.records())


def _batches(records: Iterable[FullRecord]) -> Iterator[list[FullRecord]]:
    """Yield the records in batches.

    If the store fails, the records read so far are yielded first.
    """
    batch: list[FullRecord] = []
    try:
        for record in records:
            batch.append(record)
            if len(batch) == BATCH:
                yield batch
                batch = []
    except Exception:
        yield batch
        raise
    yield batch
