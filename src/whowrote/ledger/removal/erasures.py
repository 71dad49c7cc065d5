"""What an erasure must find or clear outside the traces of its subject's own turns."""

from collections.abc import Iterable

from whowrote.evidence.ids import NAMESPACE_WIDTH, column, indexed_column, unrecorded_revision_id
from whowrote.ledger.database import Session
from whowrote.ledger.removal.retention import delete_names
from whowrote.rules.erasure import Erasure
from whowrote.rules.history import DELETED


def traces_of_loose_writes(
    session: Session, turns: Iterable[str], labels: Iterable[str]
) -> set[str]:
    """Find the writes with no turn that were tried under these turns, or made to these records."""
    sql = "SELECT trace FROM findings WHERE rule = 'unattributed-write' AND {} IN (?*)"
    return {
        trace
        for field, values in (("turn", [*turns]), ("subject", [column(each) for each in labels]))
        for (trace,) in session.run(sql.format(field), values)
    }


def traces_renaming(session: Session, tenant: str) -> set[str]:
    sql, name = "SELECT trace FROM rotations WHERE name = ? OR renamed = ?", indexed_column(tenant)
    return {trace for (trace,) in session.run(sql, name, name)}


def clear_indexes(session: Session, erasure: Erasure, whole_tenant: str | None) -> None:
    """Clear what stays in the tables when the traces have been scrubbed."""
    spaces = [id for id in erasure.name if len(id) == NAMESPACE_WIDTH]
    session.run("DELETE FROM namespaces WHERE id IN (?*)", spaces)
    # The id of a value that was only read is made from its digest.
    delete_names(session, [unrecorded_revision_id(*value) for value in erasure.values])
    # A pruned write leaves a row with its digest, for the reads that saw it.
    session.run("DELETE FROM revisions WHERE record IN (?*)", [*erasure.name])
    if whole_tenant is not None:
        session.run(
            "UPDATE revisions SET tenant = NULL, alias = '',"
            f" digest = CASE digest WHEN '{DELETED}' THEN digest ELSE '' END WHERE tenant = ?",
            column(whole_tenant),
        )
    # Rejected items could not be parsed, so they could be anyone's.
    session.run("UPDATE rejected SET payload = ?, reason = ?", b"", "its payload was erased")
