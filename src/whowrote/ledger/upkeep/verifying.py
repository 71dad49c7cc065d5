"""Reads the whole log, and checks each entry against its digest and the indexes against the log."""

from collections import defaultdict
from collections.abc import Callable
from hashlib import sha256

import msgspec

from whowrote.ledger.blobs import DamagedError
from whowrote.ledger.database import Session
from whowrote.ledger.guard.acts import all_acts
from whowrote.ledger.indexes.acks import all_acks
from whowrote.ledger.indexes.traces import load_placements
from whowrote.ledger.log import entries
from whowrote.ledger.log.blocks import BlockPart, digest_of, parts_in
from whowrote.ledger.log.chunks import ValueReader
from whowrote.ledger.log.entries import Acknowledgement, Act, LogEntry, Removal
from whowrote.ledger.log.tree import MerkleTree
from whowrote.ledger.removal.retention import traces_after
from whowrote.ledger.upkeep.chunk_index import ChunkCheck

MOST_PROBLEMS = 100
_STEP = 5000


class LogCheck:
    """A check of the whole log.

    After `run`, `problems` has the first few problems. `root` is the Merkle root of the first
    `size` entries, or None if the log is shorter. `removals` has the removals after those entries.
    """

    def __init__(self, session: Session, size: int = 0) -> None:
        self._session, self._size = session, size
        self.tree = MerkleTree()
        self.root = None if size else self.tree.root
        self.problems: list[str] = []
        self.removals: list[tuple[int, Removal]] = []
        self._emptied: dict[int, bool] = {}  # for each empty block, whether a removal names it
        self._removed: dict[int, dict[int, bool]] = {}  # likewise, for each part that has gone
        self._acks: dict[str, Acknowledgement] = {}
        self._acts: list[Act] = []
        self._located = defaultdict[str, list[int]](list)  # not yet compared with the index
        self._parts = 0
        self._chunks = ChunkCheck(session)

    def run(self, report: Callable[[int], None]) -> None:
        expected = 0
        for entry in entries.all_entries(self._session):
            if entry.position < 0:
                self._fail(f"Entry {entry.position} has been added before the log's start.")
                continue
            if entry.position != expected:
                self._fail(f"Entry {expected} is missing. The next is {entry.position}.")
            expected = entry.position + 1
            self._check(entry)
            if len(self._located) >= _STEP:
                self._compare_with_index()
            report(self.tree.size)
        self._compare_with_index()
        self._check_removals()
        self._check_index_has_no_more()
        for problem in () if self.problems else self._chunks.problems():
            self._fail_index(problem)
        if self._acks != {ack.finding: ack for ack in all_acks(self._session)}:
            self._fail_index("The accepted findings are not those that the log records.")
        if self._acts != all_acts(self._session):
            self._fail_index("The decisions and suspensions are not those that the log records.")

    def _fail(self, problem: str) -> None:
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(problem)

    def _fail_index(self, problem: str) -> None:
        self._fail(f"{problem} If the log is sound, `whowrote reindex` mends this.")

    def _check(self, entry: LogEntry) -> None:
        # On SQLite, an edit by hand can leave text or a number where bytes belong.
        has_bytes = type(entry.digest) is type(entry.body) is bytes
        self.tree.add(entries.leaf_of(entry.kind, entry.digest if has_bytes else b""))
        if self.tree.size == self._size:
            self.root = self.tree.root
        try:
            check = self._block if entry.kind == "block" else self._note
            is_sound = has_bytes and check(entry)
        except (DamagedError, msgspec.DecodeError):
            is_sound = False
        if not is_sound:
            self._fail(f"Entry {entry.position} has been changed or damaged.")

    def _block(self, entry: LogEntry) -> bool:
        if not entry.body:
            self._emptied[entry.position] = False
            return True
        reader = ValueReader(self._session)
        for at, part in enumerate(parts_in(entry.body)):
            if type(part) is not BlockPart:
                self._removed.setdefault(entry.position, {})[at] = False
                continue
            self._located[part.trace].append(entry.position)
            self._parts += 1
            for value in part.values:
                reader.read(value)
                self._chunks.note(part.trace, value)
        return digest_of(entry.body) == entry.digest

    def _note(self, entry: LogEntry) -> bool:
        if entry.kind != "note" or sha256(entry.body).digest() != entry.digest:
            return False
        if isinstance(note := entries.decode_note(entry.body), Acknowledgement):
            self._acks.setdefault(note.finding, note)
            return True
        if isinstance(note, Act):
            self._acts.append(note)
            return True
        returned = [block for block in note.blocks if block not in self._emptied]
        self._emptied.update((block, True) for block in note.blocks if block in self._emptied)
        for block, parts in note.parts.items():
            if block not in self._emptied:
                if (gone := self._removed.get(block, {})).keys() >= set(parts):
                    gone.update(dict.fromkeys(parts, True))
                else:
                    returned.append(block)
        for block in returned:
            self._fail(f"Entry {block} holds evidence that entry {entry.position} removed.")
        if entry.position >= self._size:
            self.removals.append((entry.position, note))
        return True

    def _check_removals(self) -> None:
        unnamed = [block for block, is_named in self._emptied.items() if not is_named]
        unnamed += (block for block, parts in self._removed.items() if not all(parts.values()))
        for block in sorted(unnamed):
            self._fail(f"Entry {block} has lost evidence, and no erasure or pruning names it.")

    def _compare_with_index(self) -> None:
        try:
            placements = load_placements(self._session, self._located)
        except DamagedError:
            placements = {}
        for trace, blocks in self._located.items():
            if trace not in placements or not set(blocks) <= set(placements[trace].blocks):
                self._fail_index(f"The index does not lead to all the evidence of trace {trace}.")
        self._located.clear()

    def _check_index_has_no_more(self) -> None:
        """Check that the index lists no more evidence than the log has.

        Without an attestation, only this shows that the log's last blocks were cut off.
        """
        after, listed = "", 0
        while not self.problems and (traces := traces_after(self._session, after, _STEP)):
            placements = load_placements(self._session, traces).values()
            after, listed = traces[-1], listed + sum(len(each.blocks) for each in placements)
        if listed > self._parts:
            self._fail("The index lists evidence that the log lacks, so some has been lost.")
