"""The incident page, which shows a poison's cause and what remains to be cleaned up."""

from whowrote.ledger.guard.acts import acts_about
from whowrote.queries.api import Ledger
from whowrote.queries.incident import incident as query
from whowrote.queries.incident.results import Reply
from whowrote.queries.lineage.blame import blame
from whowrote.queries.lineage.revisions import describe_briefly
from whowrote.web.lineage import REACHES, draw
from whowrote.web.pages.visit import Download, Page, Visit
from whowrote.web.report import write_report

LISTED = 10
REVIEWED = 25


def incident(ledger: Ledger, visit: Visit) -> Page:
    level = max(visit.number("reach", len(REACHES)), 2)
    walk = REACHES[level - 1].walk
    with ledger.snapshot() as snapshot:
        found = query.incident(snapshot, visit.id, walk, describe=describe_briefly)
        root = found.impact.revision
        story = blame(snapshot, root.revision)
        acts_seen = len(acts_about(snapshot.session, [root.revision]))
    impact, plan, links = found.impact, found.plan, visit.links
    spread = [*impact.derived, *(each for each in impact.exposed if each.suspicion != "cleared")]
    replies = [each for each in found.replies if visit.get("replies") or each.words]
    suspects = [each for each in plan.review if each.unsure]
    unfold = links.url(f"/revisions/{root.revision}", reach=2)
    return Page(
        "incident.html",
        {
            "incident": found,
            "root": root,
            "acts_seen": acts_seen,
            "walk": walk,
            "further": visit.changed(reach=level + 1) if level < len(REACHES) else None,
            "graph": draw(story, impact, REACHES[0], links, unfold),
            "spread": visit.window("spread", spread, LISTED, "revision"),
            "live": sum(each.current != "no" for each in (root, *spread)),
            "open_suspects": suspects,
            "suspects": visit.window("review", suspects, REVIEWED, "current.revision"),
            "users": visit.window(
                "users", found.users, LISTED, lambda it: f"{it.tenant}/{it.user}"
            ),
            "sessions": visit.window("sessions", impact.sessions, LISTED, "id"),
            "replies": visit.window("replies", replies or found.replies, LISTED, _name_of),
            "shows_all_replies": len(replies) in (0, len(found.replies)),
            "actions": visit.window("actions", found.actions, REVIEWED),
        },
    )


def _name_of(reply: Reply) -> str:
    return f"{reply.turn}-{reply.time.timestamp()}"


def report(ledger: Ledger, visit: Visit) -> Download:
    written = write_report(ledger, visit.id, content=visit.get("content") != "no")
    return Download(written.name, written.html)
