"""Carries out what an operator's form asks for: all of it, or none."""

from collections.abc import Callable
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from whowrote.errors import StaleError, UsageError, WhowroteError
from whowrote.ledger.guard.acts import acts_about
from whowrote.ledger.indexes.acks import acks_of
from whowrote.queries.acting import actions
from whowrote.queries.acting.reviewing import require_live
from whowrote.queries.api import Ledger
from whowrote.queries.catalogue import Fields, single
from whowrote.queries.findings import dismissal_of
from whowrote.queries.presenting.display import count
from whowrote.queries.results import moment
from whowrote.web import asking
from whowrote.web.asking import Asker
from whowrote.web.forms import read_fields
from whowrote.web.rendering import render_error
from whowrote.web.sign_in import SignIn, local_address

PATH = "/act"
#: This cookie tells the next page what was done. An address could be forged by anyone.
NEWS_COOKIE = "whowrote-done"
_NOTHING_DONE = "Nothing was recorded."


class Form(NamedTuple):
    ids: list[str]
    about: str  # the poison, on an incident's page
    acts_seen: int  # how many acts about the poison that page knew of
    likely: bool
    reason: str
    operator: str


def _review(ledger: Ledger, form: Form, choice: str) -> int:
    _require_undecided(ledger, form, form.ids)
    chosen = {choice: form.ids}
    done = actions.review(ledger, form.about, form.reason, form.operator, **chosen)
    return len(done.included) + len(done.dismissed)


def _suspend(ledger: Ledger, form: Form) -> int:
    _require_undecided(ledger, form, [form.about])
    done = actions.suspend(ledger, [form.about], form.reason, form.operator, form.likely)
    return len(done.revisions)


def _reinstate(ledger: Ledger, form: Form) -> int:
    _require_undecided(ledger, form, [form.about])
    return len(actions.reinstate(ledger, [form.about], form.reason, form.operator).revisions)


def _ack(ledger: Ledger, form: Form) -> int:
    with ledger.snapshot() as snapshot:
        for id, (time, reason, by) in acks_of(snapshot.session, form.ids).items():
            raise _overtaken(f"accepted {id}", by, time, reason)
    return len(actions.ack(ledger, form.ids, form.reason, form.operator).acknowledged)


def _suspend_suspects(ledger: Ledger, form: Form) -> int:
    origins = list(dict.fromkeys(_live_suspects(ledger, form).values()))
    return len(actions.suspend(ledger, origins, form.reason, form.operator, form.likely).revisions)


def _dismiss_suspects(ledger: Ledger, form: Form) -> int:
    return _ack(ledger, form._replace(ids=[*map(dismissal_of, _live_suspects(ledger, form))]))


def _live_suspects(ledger: Ledger, form: Form) -> dict[str, str]:
    """Map each chosen suspect to its origin, and require it to be live.

    Ids are `REVISION/ORIGIN`.
    """
    origins = {id: origin or id for id, _, origin in (each.partition("/") for each in form.ids)}
    with ledger.snapshot() as snapshot:
        require_live(snapshot, [*map(snapshot.revision, origins)])
    return origins


def _require_undecided(ledger: Ledger, form: Form, subjects: list[str]) -> None:
    """Refuse to overrule a decision that the person who sent the form has not seen."""
    with ledger.snapshot() as snapshot:
        unseen = acts_about(snapshot.session, [form.about])[form.acts_seen :]
    for act in unseen:
        is_review = act.action in ("include", "dismiss")
        if shared := sorted({*(act.subjects if is_review else [act.about])} & {*subjects}):
            what = f"chose to {act.action} revision {shared[0]}"
            raise _overtaken(what, act.operator, act.time, act.reason)


def _overtaken(what: str, operator: str | None, time: int, reason: str) -> StaleError:
    when = f"{moment(time):%Y-%m-%d %H:%M:%S} UTC"
    return StaleError(
        f"{operator or 'Someone'} {what} at {when}, after this form was loaded: “{reason}”. "
        f"{_NOTHING_DONE} Load the page again, and decide on what stands now."
    )


class Choice(NamedTuple):
    run: Callable[[Ledger, Form], int]
    noun: str
    news: str  # `{}` is the count of what it was done to
    needs_ids: bool = True


_INCLUDED = "Included {}. The next undo or suspension of this poison covers them."
_SUSPENDED = "Suspended {}. The store is not changed. Each incident's page says who can still read."
CHOICES = {
    "include": Choice(lambda ledger, form: _review(ledger, form, "include"), "suspect", _INCLUDED),
    "dismiss": Choice(
        lambda ledger, form: _review(ledger, form, "exclude"), "suspect", "Dismissed {}."
    ),
    "suspend": Choice(_suspend, "revision", _SUSPENDED, needs_ids=False),
    "reinstate": Choice(_reinstate, "revision", "Reinstated {}.", needs_ids=False),
    "ack": Choice(_ack, "item", "Accepted {} for good."),
    "suspend-suspects": Choice(_suspend_suspects, "revision", _SUSPENDED),
    "dismiss-suspects": Choice(_dismiss_suspects, "suspect", "Dismissed {}."),
}


async def act(asker: Asker, door: SignIn, request: Request) -> Response:
    fields = await read_fields(request)
    given = single({name: values for name, values in fields.items() if name != "ids"})
    back = local_address(given.get("back", ""))
    try:
        operator = door.require_operator(request, given.get("proof", ""))
        choice, form = _read(fields, given, operator.name)
        done = await asker.run(lambda ledger: choice.run(ledger, form), asking.API_SECONDS)
    except WhowroteError as error:
        return render_error(error, back=back)
    response = RedirectResponse(back, 303)
    response.set_cookie(NEWS_COOKIE, f"{given['do']}.{done}", max_age=60, httponly=True)
    return response


def _read(fields: Fields, given: dict[str, str], operator: str) -> tuple[Choice, Form]:
    """Parse a form. One checkbox can stand for many ids, with spaces between them."""
    if (choice := CHOICES.get(given.get("do", ""))) is None:
        raise UsageError(f"Choose what to do. {_NOTHING_DONE}")
    ids = list(dict.fromkeys(id for box in fields.get("ids", ()) for id in box.split()))
    if choice.needs_ids and not ids:
        raise UsageError(f"Tick at least one {choice.noun}. {_NOTHING_DONE}")
    seen = given.get("acts_seen", "")
    acts_seen = int(seen) if seen.isdecimal() and len(seen) < 10 else 0
    about, reason = given.get("about", ""), given.get("reason", "").strip()
    return choice, Form(ids, about, acts_seen, "likely" in given, reason, operator)


def news_in(request: Request) -> str | None:
    name, _, done = request.cookies.get(NEWS_COOKIE, "").partition(".")
    if name not in CHOICES or not done.isdecimal() or len(done) > 9:
        return None
    return CHOICES[name].news.format(count(int(done), CHOICES[name].noun))
