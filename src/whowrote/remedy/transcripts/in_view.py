"""Finds in the ledger what the writer of a message had in view, which its transcript may lack.

A memory that was put into a system prompt is not kept with the messages, and mem0's buffer keeps
no tool's result. A reply that rewords one of those is innocent all the same.
"""

from bisect import bisect_right
from collections.abc import Container, Sequence

from whowrote.ledger.indexes.sessions import traces_in_sessions
from whowrote.queries.api import Ledger
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import INPUTS_LISTED, InputOrigin, inputs_at, rank_origins
from whowrote.queries.lineage.tool_results import ToolResults
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.results import HeldSession, moment
from whowrote.remedy.transcripts.grading import text_in
from whowrote.rules.copies import Quotations
from whowrote.rules.sessions import sessions_of
from whowrote.rules.statements import Text
from whowrote.rules.suspicion import Recogniser
from whowrote.sdk.transcripts import Message


def inputs_of(
    ledger: Ledger,
    tainted: Container[str],
    recogniser: Recogniser,
    session: HeldSession,
    messages: Sequence[Message],
) -> list[list[Text]]:
    """Return the inputs that best explain each message, if they are innocent.

    That leaves out the `tainted` revisions, and the results of tools that may have reworded the
    poison.
    """
    with ledger.snapshot() as snapshot:
        since = int(session.since.timestamp()) * 10**9
        traces = traces_in_sessions(snapshot.session, {session.id: since})[session.id]
        snapshot.load(traces)
        turns = [
            judged
            for trace in traces
            for judged in snapshot.turns(trace)
            if any(name.id == session.id for name in sessions_of(judged.turn))
        ]
        turns.sort(key=lambda judged: judged.turn.began)
        starts, ancestry = [moment(judged.turn.began) for judged in turns], Ancestry(snapshot)
        known: dict[Judged, list[InputOrigin]] = {}
        tools = ToolResults(recogniser, Quotations())

        def texts_for(message: Message) -> list[Text]:
            if not (position := bisect_right(starts, message.time) if message.time else len(turns)):
                return []
            if (judged := turns[position - 1]) not in known:
                inputs = inputs_at(ancestry, judged, judged.turn.id, judged.turn.newest)
                known[judged] = [i for i in inputs if not (isinstance(i, Node) and i.id in tainted)]
            text, sources = text_in(message), [i for i in known[judged] if not isinstance(i, Node)]
            doubted = set(map(id, tools.may_have_reworded(sources, text, since)))
            inputs = [i for i in known[judged] if isinstance(i, Node) or id(i.item) not in doubted]
            ranked = rank_origins(inputs, text.sentences)
            return [each.text for each in ranked[:INPUTS_LISTED]]

        return [texts_for(message) for message in messages]
