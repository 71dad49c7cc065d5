"""A checkpointer's threads as transcripts.

A thread repeats each text in its later checkpoints, in pending writes and in subgraphs. So each
distinct text is one message, and replacing it replaces every copy. Time travel then finds none.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from msgspec import Struct

from whowrote.errors import WhowroteError
from whowrote.evidence.content import canonical
from whowrote.evidence.ids import derive
from whowrote.integrations.langgraph.cells import Cell, call_saver, cells_of
from whowrote.integrations.langgraph.serialised import Rewriter, Site, decode, encode
from whowrote.sdk.transcripts import Message, Role

CHECKPOINTS = "LangGraph checkpoints"
_INPUT_CHANNELS = "__start__", "__resume__"
_KINDS_IN_ORDER = "write", "channel", "checkpoint", "metadata", "entry"


def transcript_of(store: str) -> str:
    """Return the ledger's name for a graph's checkpointer, which is the same in every process."""
    return f"{store} checkpoints"


class _Decoded(Struct):
    cell: Cell
    value: Any
    checkpoint: str = "~"  # the first checkpoint that holds it; "~" sorts after every id
    time: datetime | None = None

    def parts(self) -> Iterator[tuple[str | None, Any]]:
        """Yield each channel's name and value. The rest of a checkpoint is LangGraph's own."""
        if self.cell.kind == "checkpoint":
            yield from self.value.get("channel_values", {}).items()
        else:
            yield self.cell.channel, self.value

    def rewritten(self, rewrite: Rewriter) -> Any:
        if self.cell.kind != "checkpoint":
            return rewrite(self.value, Site(""), self.cell.channel or "")
        old = dict(self.parts())
        new = {name: rewrite(value, Site(""), name or "") for name, value in old.items()}
        is_same = all(new[name] is old[name] for name in old)
        return self.value if is_same else {**self.value, "channel_values": new}


class _DistinctText(Struct):
    """One distinct text of a thread, with who sent it and when, as far as its copies show."""

    content: Any
    site: Site
    sender: Role = "state"
    was_input: bool = False
    time: datetime | None = None

    @property
    def role(self) -> Role:
        """Who said the text.

        Only a run's input counts as the user's, because a sub-agent's task and a summary are stored
        as human messages too.
        """
        if self.sender in ("user", "state") and self.was_input:
            return "user"
        return "assistant" if self.sender == "user" else self.sender


class CheckpointTranscripts:
    def __init__(self, store: str, saver: BaseCheckpointSaver[Any]) -> None:
        self.name, self.copy = transcript_of(store), f"{store}: {CHECKPOINTS}"
        self._saver, self._cells = saver, cells_of(saver)

    def sessions(self) -> list[str]:
        return self._cells.threads()

    def messages(self, session: str) -> list[Message]:
        return _messages_in(self._load(session))

    def replace(self, session: str, contents: Mapping[str, Any]) -> None:
        thread = self._load(session)
        new = {
            canonical(message.content): contents[message.key]
            for message in _messages_in(thread)
            if message.key in contents
        }
        if len(new) != len(contents):
            raise WhowroteError("The thread changed while it was being mended. Run this again.")
        rewrite = Rewriter(lambda content, _: new.get(canonical(content), content))
        changed = [
            encode(each.cell, value, self._saver.serde)
            for each in thread
            if (value := each.rewritten(rewrite)) is not each.value
        ]
        self._cells.store(session, changed)

    def delete(self, session: str) -> None:
        call_saver(self._saver, "delete_thread", session)

    def purge(self) -> None:
        self._cells.purge()

    def _load(self, session: str) -> list[_Decoded]:
        serialiser = self._saver.serde
        return _in_order(
            [_Decoded(cell, decode(cell, serialiser)) for cell in self._cells.load(session)]
        )


def _in_order(thread: list[_Decoded]) -> list[_Decoded]:
    """Sort a thread's values by the first checkpoint that holds each. Checkpoint ids sort by time.

    A task's writes are filed under the checkpoint that it started from. They belong with the next
    one, after the checkpoints of any subgraph that the task ran.
    """
    following: dict[tuple[str, str], str] = {}
    holders: dict[tuple[str, ...], _Decoded] = {}
    latest: dict[str, str] = {}
    checkpoints = (each for each in thread if each.cell.kind == "checkpoint")
    for each in sorted(checkpoints, key=lambda each: each.cell.address):
        namespace, each.checkpoint = each.cell.namespace, each.cell.address[0]
        each.time = datetime.fromisoformat(each.value["ts"])
        following[namespace, latest.get(namespace, "")] = latest[namespace] = each.checkpoint
        for channel, version in each.value["channel_versions"].items():
            holders.setdefault((namespace, channel, str(version)), each)
    for each in thread:
        cell = each.cell
        if cell.kind == "write":
            each.checkpoint = following.get((cell.namespace, cell.address[0]), each.checkpoint)
        elif cell.kind == "metadata":
            each.checkpoint = cell.address[0]
        elif holder := holders.get((cell.namespace, *map(str, cell.address))):
            each.checkpoint, each.time = holder.checkpoint, holder.time

    def position(each: _Decoded) -> tuple[Any, ...]:
        cell = each.cell
        return each.checkpoint, _KINDS_IN_ORDER.index(cell.kind), -len(cell.namespace), cell.address

    return sorted(thread, key=position)


def _messages_in(thread: list[_Decoded]) -> list[Message]:
    found: dict[bytes, _DistinctText] = {}
    is_input, time = False, None

    def note(content: Any, site: Site) -> Any:
        said = found.setdefault(canonical(content), _DistinctText(content, site))
        if site.is_anchored and not said.site.is_anchored:
            said.site = site  # a message's id outlasts the pruning of old checkpoints
        if said.sender == "state":
            said.sender = site.role
        said.was_input, said.time = said.was_input or is_input, said.time or time
        return content

    # A rewriter visits each object only once, so keep one for each combination of these flags.
    visitors: dict[tuple[bool, bool], Rewriter] = {}
    for each in thread:
        cell, time = each.cell, each.time
        for channel, value in each.parts():
            is_input = not cell.namespace and channel in _INPUT_CHANNELS
            visit = visitors.setdefault((is_input, time is None), Rewriter(note))
            visit(
                value, Site(f"{cell.namespace} {cell.kind} {cell.address} {channel}"), channel or ""
            )
    # A message that was edited has had several texts at one site.
    earlier: Counter[str] = Counter()
    messages = []
    for said in found.values():
        key = derive(f"{said.site.path} {earlier[said.site.path]}")
        earlier[said.site.path] += 1
        messages.append(Message(key, said.role, said.content, said.time))
    return messages
