"""The live stores that a remedy was given, by their names in the ledger."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from whowrote.errors import UsageError
from whowrote.evidence.content import Capture, key_of
from whowrote.evidence.events import Content
from whowrote.queries.acceptance import gap_id, mark_accepted, sort_out
from whowrote.queries.api import Ledger
from whowrote.queries.results import Gap
from whowrote.queries.undo_results import Step
from whowrote.remedy.live.notices import MessageAccess
from whowrote.rules.history import DELETED
from whowrote.sdk.access import MISSING, Access
from whowrote.sdk.memory import Memory, memory_of, parts_of
from whowrote.sdk.process import process
from whowrote.sdk.transcripts import EditableTranscripts, Transcripts, transcripts_of


class Live(NamedTuple):
    """What a record holds now."""

    memory: Memory
    access: Access
    value: Any
    digest: str


class Stores:
    def __init__(self, watched: Iterable[object]) -> None:
        self.by_name: dict[str, list[tuple[Memory, Access]]] = {}
        self.transcripts: dict[str, list[Transcripts]] = {}
        self._empty: dict[str, Gap] = {}
        self._messages: dict[str, list[tuple[Memory, Access]]] = {}
        for store in (part for each in watched for part in parts_of(each)):
            memory = memory_of(store)
            for each in (offered := transcripts_of(store)):
                self.transcripts.setdefault(each.name, []).append(each)
            if offered and (memory is None or memory.access is None):
                continue  # it keeps only conversations, as a graph with no store does
            if memory is None:
                raise UsageError(
                    f"This {type(store).__name__} is not a watched store. Give what "
                    "whowrote.watch() or whowrote.memory() returned. If you watched a graph, give "
                    "that, as in --store agent:graph: the store that it was compiled with is not "
                    "changed."
                )
            if memory.access is None:
                raise UsageError(
                    f"Store {memory.name!r} cannot be reached. Give whowrote.memory() an access= "
                    "with get, put, delete and records."
                )
            self.by_name.setdefault(memory.name, []).append((memory, memory.access))

    def _holders(self, store: str) -> list[tuple[Memory, Access]]:
        """Return the objects through which a store is reached.

        A transcript counts as a store, because an undo records the messages that it replaces as its
        records.
        """
        if store not in self.by_name and store not in self._messages:
            given = self.transcripts.get(store, ())
            self._messages[store] = [
                (Memory(store), cast(Access, MessageAccess(each)))
                for each in given
                if isinstance(each, EditableTranscripts)
            ]
        return self.by_name.get(store) or self._messages[store]

    def memory_of(self, transcripts: Transcripts) -> Memory:
        """Return the `Memory` that records changes to these transcripts."""
        return self._holders(transcripts.name)[0][0]

    @property
    def _capture(self) -> Capture:
        return process.producer().capture

    def digest(self, value: object) -> str:
        return DELETED if value is MISSING else self._capture(value).digest

    def content(self, value: object) -> Content:
        """Return a value with its text, even where the ledger keeps none."""
        return replace(Capture()(value), digest=self.digest(value))

    def require_comparable(self, digests: Iterable[str]) -> None:
        keys = {key_of(digest) for digest in digests if len(digest) > len(DELETED)}
        if keys and key_of(self.digest("")) not in keys:
            raise UsageError(
                "The ledger's digests were made under another key, so the store cannot be compared "
                "with it. Set WHOWROTE_DIGEST_KEY as it is for the agent."
            )

    def disown_empty(self, ledger: Ledger, steps: Sequence[Step]) -> None:
        """Mark each store that is empty here, though the ledger says that it has records.

        An in-memory store is empty outside the agent's process, and must not pass for clean. If a
        person has emptied the store, they can accept its gap. That lasts until the next write.
        """
        for name in sorted({step.store for step in steps} & self.by_name.keys()):
            holdings = ledger.holdings(name) if self._is_empty(name, steps) else []
            if live := [e for e in holdings if DELETED not in e.digests and not e.expires]:
                message = f"Store {name!r} is empty, though the ledger has records for it."
                id = gap_id("empty", name, *sorted(each.revision for each in live))
                gap = Gap("empty-store", message, gap=id)
                with ledger.snapshot() as snapshot:
                    mark_accepted(snapshot, [gap])
                self._empty[name] = gap

    def gaps(self) -> tuple[list[Gap], list[Gap]]:
        """Return a gap for each store that was empty: those open, and those accepted."""
        return sort_out(self._empty.values())

    def _is_empty(self, name: str, steps: Sequence[Step]) -> bool:
        looks = (self.look(name, s.namespace, s.key) for s in steps if s.store == name)
        records = (record for _, access in self.by_name[name] for record in access.records())
        try:
            return all(live.value is MISSING for live in looks) and next(records, None) is None
        except Exception:  # the store's own code ran, and each step will report its failure
            return False

    def look(self, store: str, namespace: str, key: str) -> Live:
        """Read a record. If several objects share the store's name, ask each until one has it."""
        if (gap := self._empty.get(store)) and not gap.accepted:
            raise UsageError(
                f"{gap.message} Give the store that the agent uses. If that is kept in the agent's "
                "process, do this from Python in that process. If the store was really emptied, "
                f"say so with `whowrote ack {gap.gap} --reason TEXT`."
            )
        found: Live | None = None
        refusal = UsageError(f"Store {store!r} was not given. Add it with --store.")
        for memory, access in self._holders(store):
            try:
                value = access.get(namespace, key)
            except UsageError as error:
                refusal = error
                continue
            if value is not MISSING:
                return Live(memory, access, value, self.digest(value))
            found = found or Live(memory, access, value, DELETED)
        if found is None:
            raise refusal
        return found
