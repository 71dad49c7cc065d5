"""Says what a suspension kept from a revision's writer, of the record that it wrote."""

from whowrote.queries.nodes import Node


def saw_part_of_record(writer: Node) -> bool:
    """Say whether the writer's turn read the record without its suspended statements."""
    reads = (read for read in writer.judged.turn.reads if read.record == writer.record)
    return any(read.seen.withheld is not None for read in reads)


def saw_no_record(writer: Node) -> bool:
    """Say whether the whole record was withheld from the writer, who then replaced it unseen."""
    place = writer.store, writer.namespace, writer.key
    misses = writer.judged.turn.misses
    return any(it.is_withheld and (it.store, it.namespace, it.key) == place for it in misses)
