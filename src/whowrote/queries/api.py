"""Every query, as typed Python. `whowrote.open()` returns a `Ledger`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, Self, TypedDict, TypeVar, Unpack

from whowrote.errors import (
    AmbiguousTraceError,
    DeadlineError,
    EntityCorrelationError,
    LedgerError,
    UsageError,
)
from whowrote.ledger.database import Database, retrying
from whowrote.ledger.guard import unranked
from whowrote.ledger.judging.settle import settle, settled_view
from whowrote.queries import (
    acceptance,
    audit,
    export,
    findings,
    grounding,
    listings,
    log,
    new_findings,
    results,
    show,
    totals,
)
from whowrote.queries.acting import actions, outcomes, suspending
from whowrote.queries.custom_judge import Hearing, Judge, suspects_of_impact, suspects_of_plan
from whowrote.queries.filters import Filter
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.guard import ranking, suspects
from whowrote.queries.history import holdings
from whowrote.queries.incident import incident
from whowrote.queries.incident.results import Incident
from whowrote.queries.lineage import blame, impact
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo import undo_plan
from whowrote.queries.undo_results import Holding, UndoPlan
from whowrote.queries.why import causes
from whowrote.rules.correlation import EXPLANATIONS
from whowrote.settings import Settings

T = TypeVar("T")
MAX_LIMIT = 10**9
#: These answers are only right once every trace is ranked.
_NEED_RANKS = frozenset((audit.audit, new_findings.new_findings, suspects.suspects))
#: These show what ranking finds, but do not wait for more than a few traces to be ranked.
_SHOW_RANKS = frozenset((findings.find_id, listings.list_findings, show.show, totals.overview))
_FEW_TRACES = 1000


class Where(TypedDict, total=False):
    tenant: str | None
    user: str | None
    session: str | None
    store: str | None
    since: datetime | None
    until: datetime | None


class Ledger:
    """The queries.

    Each first takes in the home's journals, and so sees all acknowledged evidence.
    """

    def __init__(
        self,
        database: Database,
        settings: Settings,
        catch_up: Callable[[], Mapping[str, int]] = dict,
        settle_elsewhere: Callable[[], object] | None = None,
    ) -> None:
        self.database, self.settings, self._catch_up = database, settings, catch_up
        self._settle = settle_elsewhere or partial(settle, database, settings)
        #: A query ranks the waiting traces first, unless there are more than this.
        self.most_ranked: float = _FEW_TRACES if settle_elsewhere else math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def snapshot(self, query: object = None) -> Iterator[Snapshot]:
        """Judge the waiting evidence, and open a consistent view of the ledger.

        If judging fails this raises, unless `query` is the audit, which reports the failure as a
        gap.
        """
        copied, is_ranked = self._catch_up(), query in _NEED_RANKS or query in _SHOW_RANKS
        most = self.most_ranked if query in _NEED_RANKS else min(self.most_ranked, _FEW_TRACES)
        with settled_view(self.database, self.settings) as session:
            waiting = unranked.count(session) if session is not None and is_ranked else 0
            if session is not None and not 0 < waiting <= most:
                yield Snapshot(session, self.settings, copied, is_ranking_behind=waiting > 0)
                return
        stuck = None
        if query is audit.audit:
            stuck = self._try_to_settle()
        else:
            self._settle()
        is_behind = is_ranked and not stuck and not self._try_to_rank(most)
        with self.database.read() as session:
            yield Snapshot(session, self.settings, copied, stuck, is_ranking_behind=is_behind)

    def _try_to_rank(self, most: float) -> bool:
        """Rank the waiting traces unless they are over `most`, and say whether all are now ranked.

        A user who may only read the ledger gets False, and not an error.
        """
        try:
            return ranking.rank_waiting(self.database, self.settings, most)
        except DeadlineError:
            raise
        except LedgerError:
            return False

    def _try_to_settle(self) -> str | None:
        """Judge the waiting evidence. Return the error's message if that fails."""
        try:
            retrying(self._settle)
        except DeadlineError:
            raise
        except LedgerError as error:
            return str(error)
        return None

    def _ask(self, query: Callable[..., T], /, **arguments: Any) -> T:
        require_limit(arguments)

        def ask() -> T:
            with self.snapshot(query) as snapshot, in_bulk():
                # All that a fresh view loads is freed on return, before the collector can walk it.
                return query(snapshot.fresh(), **arguments)

        return retrying(ask)

    def _act(self, action: Callable[..., T], /, operator: str | None, **arguments: Any) -> T:
        """Run an action. The operator defaults to `WHOWROTE_OPERATOR`, or else the login name."""
        return self._run(action, arguments | {"operator": operator or acceptance.operator()})

    def _run(self, action: Callable[..., T], arguments: Mapping[str, Any]) -> T:
        return retrying(partial(action, self, **arguments))

    def why(self, text: str, *, limit: int = 10, **where: Unpack[Where]) -> results.Why:
        """Go from loose words, such as a complaint, to the revisions that caused it, best first.

        A filter narrows the answers and memories to start from. A cause may be anyone's.
        """
        return self._ask(causes.why, text=text, where=Filter(**where), limit=limit)

    def blame(
        self,
        query: str,
        *,
        lines: bool = False,
        fold: bool = False,
        limit: int = 1000,
        **where: Unpack[Where],
    ) -> results.Blame:
        """Find revisions by id, by text in a value, source or answer, or by a name.

        With `lines`, the query names one record, and its value comes with every statement's author.
        With `fold`, a revision that only kept the text from the one before is not listed.
        """
        return self._ask(
            blame.blame, query=query, where=Filter(**where), limit=limit, fold=fold, lines=lines
        )

    def impact(
        self,
        revision: str,
        *,
        limit: int = 100_000,
        judge: Judge | None = None,
        **where: Unpack[Where],
    ) -> results.Impact:
        """Find what was derived from a revision, what was exposed to it, and who read it.

        `judge(poison, text)` sorts the possible suspects, with a score from 0 to 1.
        """
        ask = partial(
            self._ask, impact.impact, revision=revision, where=Filter(**where), limit=limit
        )
        return Hearing(judge).settle(lambda scores: ask(judged=scores), suspects_of_impact)

    def incident(self, revision: str, *, limit: int = 100_000) -> Incident:
        """Gather a poison's cause, whom it reached, what people have done, and what is left."""
        return self._ask(incident.incident, revision=revision, limit=limit)

    def log(
        self,
        key: str | None = None,
        *,
        namespace: str | None = None,
        at: datetime | None = None,
        limit: int = 1000,
        after: str | None = None,
        **where: Unpack[Where],
    ) -> results.Log:
        """List a record's or a namespace's history, or with `at` its state at that time."""
        chosen = {"key": key, "namespace": namespace, "at": at, "where": Filter(**where)}
        return self._ask(log.log, **chosen, limit=limit, after=after)

    def show(self, id: str) -> results.Show:
        """Describe a turn, or every turn of a trace."""
        return self._ask(show.show, id=id)

    def audit(
        self, *, rule: str | None = None, limit: int = 1000, **where: Unpack[Where]
    ) -> results.Audit:
        """List the broken rules, and give the account."""
        return self._ask(audit.audit, rule=rule, where=Filter(**where), limit=limit)

    def suspects(self, *, limit: int = 20, **where: Unpack[Where]) -> results.Suspects:
        """List the live memories that are most worth a look, worst first, each with its reasons."""
        return self._ask(suspects.suspects, where=Filter(**where), limit=limit)

    def dismiss(self, revision: str, reason: str) -> str:
        """Take a revision off the list of suspects for good, and return its whole id."""
        return self.ack(findings.dismissal_of(revision), reason).rpartition("-")[2]

    def grounding(
        self,
        key: str | None = None,
        *,
        namespace: str | None = None,
        limit: int = 1000,
        **where: Unpack[Where],
    ) -> results.Grounding:
        """Count the answers that were verified against each revision."""
        return self._ask(
            grounding.grounding, key=key, namespace=namespace, where=Filter(**where), limit=limit
        )

    def overview(self, *, since: datetime | None = None) -> results.Overview:
        """Count turns, reads and findings, in all and over time."""
        return self._ask(totals.overview, since=since)

    def turns(
        self,
        *,
        status: str | None = None,
        limit: int = 1000,
        after: str | None = None,
        **where: Unpack[Where],
    ) -> results.Turns:
        """List the newest turns."""
        return self._ask(
            listings.list_turns, status=status, where=Filter(**where), limit=limit, after=after
        )

    def findings(
        self,
        *,
        rule: str | None = None,
        limit: int = 1000,
        after: str | None = None,
        acknowledged: bool = False,
        **where: Unpack[Where],
    ) -> results.Findings:
        """List the newest findings, without the rest of the audit."""
        return self._ask(
            listings.list_findings,
            rule=rule,
            where=Filter(**where),
            limit=limit,
            after=after,
            acknowledged=acknowledged,
        )

    def new_findings(self, after: str | None = None, *, limit: int = 1000) -> results.NewFindings:
        """List the findings that have come to stand since the answer whose `cursor` is `after`."""
        return self._ask(new_findings.new_findings, after=after, limit=limit)

    def readers(self, revision: str, *, limit: int = 1000) -> results.Readers:
        """List the first turns that are verified to have read a revision."""
        return self._ask(listings.list_readers, revision=revision, limit=limit)

    def undo_plan(
        self,
        revision: str | None = None,
        *,
        source: str | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        likely: bool = False,
        dismiss_possible: bool = False,
        roots: Sequence[str] = (),
        judge: Judge | Hearing | None = None,
        limit: int = 100_000,
    ) -> UndoPlan:
        """Say what undoing a revision, a turn, or what followed a source would do."""
        ask = partial(
            self._ask,
            undo_plan.undo_plan,
            revision=revision,
            source=source,
            include=include,
            exclude=exclude,
            likely=likely,
            dismiss_possible=dismiss_possible,
            roots=roots,
            limit=limit,
        )
        hearing = judge if isinstance(judge, Hearing) else Hearing(judge)
        return hearing.settle(lambda scores: ask(judged=scores), suspects_of_plan)

    def holdings(self, store: str) -> list[Holding]:
        """List the digest that each record of a store should have now."""
        return self._ask(holdings.holdings, store=store)

    def recorded(self, records: Sequence[str]) -> list[str]:
        """Of these records' ids, list those that were ever written or adopted."""
        return self._ask(holdings.recorded, records=records)

    def export_pages(
        self, *, incomplete: bool = False, **where: Unpack[Where]
    ) -> Iterator[results.ExportPage]:
        """As `export`, with the count of the turns that each page left out."""
        after = None
        while True:
            page = self._ask(
                export.export_page, after=after, incomplete=incomplete, where=Filter(**where)
            )
            yield page
            if (after := page.after) is None:
                return

    def export(
        self, *, incomplete: bool = False, **where: Unpack[Where]
    ) -> Iterator[results.ExportedTurn]:
        """Stream the complete turns, oldest first; with `incomplete`, all of them."""
        for page in self.export_pages(incomplete=incomplete, **where):
            yield from page.turns

    def ack(self, finding: str, reason: str) -> str:
        """Accept a finding or a gap for good. No turn's status changes."""
        return self.ack_all([finding], reason).acknowledged[0]

    def ack_all(
        self, findings: Sequence[str], reason: str, *, operator: str | None = None
    ) -> outcomes.Acknowledged:
        """Accept all of these, or none if one of them is not known."""
        return self._act(actions.ack, operator, findings=_listed(findings), reason=reason)

    def review(
        self,
        revision: str,
        reason: str,
        *,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        operator: str | None = None,
    ) -> outcomes.Reviewed:
        """Record which suspects of a revision are poisoned too, and which are dismissed.

        Later undos and suspensions of the revision follow that. If one of the suspects has been
        replaced since it was listed, this raises `StaleError` and records nothing.
        """
        chosen = {"include": _listed(include), "exclude": _listed(exclude)}
        return self._act(actions.review, operator, revision=revision, reason=reason, **chosen)

    def suspend(
        self,
        revision: str | Sequence[str],
        reason: str,
        *,
        likely: bool = False,
        operator: str | None = None,
    ) -> outcomes.Suspended:
        """Stop every watched reader from getting a revision, and all that is derived from it.

        With `likely`, its likely suspects are withheld too. The store is not changed.
        """
        return self._act(
            actions.suspend, operator, revisions=_listed(revision), reason=reason, likely=likely
        )

    def reinstate(
        self, revision: str | Sequence[str], reason: str, *, operator: str | None = None
    ) -> outcomes.Reinstated:
        """End a suspension, and list the statements that agents dropped while it stood."""
        return self._act(actions.reinstate, operator, revisions=_listed(revision), reason=reason)

    def suspended(self) -> outcomes.Suspensions:
        """List the suspensions that stand, newest first."""
        return self._ask(suspending.list_suspensions)

    def _turns(self, id: str, error: type[Exception]) -> list[results.Turn]:
        try:
            return self.show(id).turns
        except LookupError as unknown:
            raise error(
                f"The turn is not in the ledger, so it cannot be checked. {unknown}"
            ) from None

    def require_complete(self, id: str) -> None:
        """Raise `AmbiguousTraceError` unless the turn, or each in the trace, is complete."""
        for turn in self._turns(id, AmbiguousTraceError):
            if turn.status != "complete":
                raise AmbiguousTraceError(f"Turn {turn.turn} is {turn.status}: {why(turn)}.")

    def require_verified(self, id: str) -> None:
        """Raise `EntityCorrelationError` unless its identity and all its reads are proved."""
        for turn in self._turns(id, EntityCorrelationError):
            causes = [EXPLANATIONS[r.reason] for r in turn.reads if r.correlation != "verified"]
            if causes:
                count = f"{len(causes)} of {len(turn.reads)} reads of turn {turn.turn}"
                raise EntityCorrelationError(
                    f"{count} are not verified. The first cause: {causes[0]}."
                )
            # Reads that were lost, or may be yet to come, are not verified either.
            if turn.status == "quarantined" or turn.may_lack_reads:
                raise EntityCorrelationError(f"Turn {turn.turn} is {turn.status}: {why(turn)}.")


def _listed(ids: str | Iterable[str]) -> list[str]:
    return [*ids] if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


def require_limit(arguments: Mapping[str, Any]) -> None:
    if not 1 <= arguments.get("limit", 1) <= MAX_LIMIT:
        raise UsageError(f"A limit is 1 or more, and at most {MAX_LIMIT:,}.")


def causes_of(turn: results.Turn) -> list[str]:
    """List all that keeps a turn from being complete."""
    conflicts = [f"two versions of {conflict} arrived" for conflict in turn.conflicts]
    return [*filter(None, [turn.breach]), *conflicts, *turn.missing]


def why(turn: results.Turn) -> str:
    return "; ".join(causes_of(turn)[:5])
