"""Takes a file of traces into the ledger, or sends it on to a collector."""

from collections.abc import Callable
from typing import BinaryIO

from whowrote.collector.import_summary import Census
from whowrote.errors import UsageError
from whowrote.evidence.events import Rejection
from whowrote.ledger.database import Database
from whowrote.ledger.guard.policy import adopt_policy
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging.settle import TRANSACTION_EVENTS, settle
from whowrote.ledger.opening import connect
from whowrote.otlp.exporter import CollectorSink, RejectedItemsError
from whowrote.otlp.files import FORMATS, read_file
from whowrote.otlp.translate import Item, Tally, Translator
from whowrote.otlp.wire import ItemBatch, MalformedError, TooLargeError
from whowrote.settings import Settings, create_home

STEP_ITEMS = 4000
STEP_BYTES = 4 << 20
MAX_LEADING_REJECTIONS = 10_000  # by then it is some other kind of file
_FORMATS_READ = f"The formats that are read are {FORMATS}."


class Importer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.census = Census()
        self._translate = Translator(settings.digest_key)
        self._database: Database | None = None
        self._unsettled = 0
        self._collector: CollectorSink | None = None
        if settings.endpoint:
            self._collector = CollectorSink(settings.endpoint, settings.token)

    def take(self, stream: BinaryIO, name: str, advance: Callable[[int], None]) -> Tally:
        """Store a file. Raise `UsageError` if nothing in it is usable, or it breaks off."""
        tally, usable, size = Tally(), 0, 0
        waiting: list[Item] = []
        try:
            for part in read_file(stream, advance):
                if isinstance(part, Rejection):
                    tally.reject(part.reason)
                    waiting += [part] if part.payload else []
                    size += len(part.payload)
                else:
                    rejected_before = tally.rejected
                    waiting += self._translate(part, tally)
                    rejected = tally.rejected - rejected_before
                    usable += len(part.items) - rejected
                    size += part.size
                    self._forward(part, rejected)
                if not usable and tally.rejected > MAX_LEADING_REJECTIONS:
                    break
                if usable and (len(waiting) >= STEP_ITEMS or size >= STEP_BYTES):
                    step, waiting, size = waiting, [], 0
                    self._store(step)
        except (MalformedError, TooLargeError) as error:
            if usable:
                self._store(waiting)
            more = f"The {usable} item(s) before that were imported." if usable else _FORMATS_READ
            raise UsageError(f"{name} cannot be read: {error}. {more}") from None
        if not usable:
            cause = tally.why or "it holds none"
            raise UsageError(f"{name} has no usable span or log record: {cause}. {_FORMATS_READ}")
        self._store(waiting, is_last=True)
        return tally

    def close(self) -> None:
        for holder in self._database, self._collector:
            if holder is not None:
                holder.close()

    def _forward(self, batch: ItemBatch, rejected: int) -> None:
        if self._collector is None:
            return
        items = [item for item in batch.items if not isinstance(item, Rejection)]
        try:
            self._collector.export(batch.signal, batch.resource, items)
        except RejectedItemsError as error:
            if error.count > rejected:  # the rest are in the tally already
                raise

    def _store(self, items: list[Item], *, is_last: bool = False) -> None:
        self.census.add(items)
        if self._collector is not None:
            return
        if self._database is None:  # not before: a wrong file leaves no empty ledger behind
            if self._settings.ledger is None:
                create_home(self._settings)
            self._database = connect(self._settings.ledger_url)
            if self._settings.trusted or self._settings.service_users:
                adopt_policy(self._database, self._settings)
        append(self._database, [pack(items)])
        self._unsettled += len(items)
        if is_last or self._unsettled >= TRANSACTION_EVENTS:
            self._unsettled = 0
            settle(self._database, self._settings)
