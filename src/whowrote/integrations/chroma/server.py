"""Records a collection's calls to its server, where they are already checked and embedded.

These methods are private to Chroma. The public ones would hide each embedding, which a restore
needs, and take every argument in several shapes.
"""

from itertools import islice
from typing import Any

from whowrote.integrations.chroma.pages import ResultColumns
from whowrote.integrations.chroma.records import VALUE, WHOLE, ServerCollection, rows, value_of
from whowrote.integrations.common.changes import (
    ExpectedChange,
    apply,
    by_key,
    foresee,
    inherit,
    unforeseen,
)
from whowrote.integrations.common.proxy import Call, Proxy, operation
from whowrote.integrations.common.steps import Steps
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.reads import Reading

#: What a query gives for a record that another process has deleted, while its index lags.
_HOLLOW = value_of(None, None)


class WatchedServer(Proxy):
    __whowrote__: Memory
    _place: ServerCollection

    def __init__(self, place: ServerCollection, memory: Memory) -> None:
        super().__init__(place.server, __whowrote__=memory, _place=place)

    @operation
    def _add(self, call: Call) -> Steps[Any]:
        return self._write(call, creates=True, changes=False)

    @operation
    def _update(self, call: Call) -> Steps[Any]:
        return self._write(call, creates=False, changes=True)

    @operation
    def _upsert(self, call: Call) -> Steps[Any]:
        return self._write(call, creates=True, changes=True)

    def _write(self, call: Call, *, creates: bool, changes: bool) -> Steps[Any]:
        memory, place = self.__whowrote__, self._place
        reading, namespace = memory.read(), place.namespace
        include = WHOLE if call["embeddings"] is None else (*VALUE, "uris")
        if (present := (yield from foresee(place.find(call["ids"], include)))) is None:
            doubtful = [ExpectedChange(namespace, sent.key, sent.value()) for sent in rows(call)]
            return (yield from apply(memory, doubtful, call))
        planned = []
        for sent in rows(call):
            old = present.get(sent.key)
            change = ExpectedChange(
                namespace, sent.key, sent.value(), old.value() if old else MISSING
            )
            change.is_idle = not (changes if old else creates)
            if not change.is_idle:
                new = sent.over(old) if old else sent
                value = new.value()
                change.inherits, change.value = value != change.value, value
                change.options = new.options()
                if changes:
                    change.is_sure, change.merge = True, sent.merge
            planned.append(change)
        inherit(reading, planned)
        return (yield from apply(memory, planned, call, by_key(place.look)))

    @operation
    def _delete(self, call: Call) -> Steps[Any]:
        place, ids, limit = self._place, call["ids"], call["limit"]
        filters = {name: call[name] for name in ("where", "where_document") if call[name]}
        if (matches := (yield from foresee(place.find(ids, VALUE, **filters)))) is None:
            return (yield from unforeseen(self.__whowrote__, place.namespace, call))
        doomed = dict(islice(matches.items(), limit))
        spared = [key for key in dict.fromkeys(ids or ()) if key not in doomed]
        present = ((yield from foresee(place.look(spared))) if filters else None) or {}
        namespace = place.namespace
        planned = [
            ExpectedChange(namespace, key, MISSING, row.value(), is_sure=not filters)
            for key, row in doomed.items()
        ] + [
            ExpectedChange(namespace, key, MISSING, present.get(key, MISSING), is_idle=True)
            for key in spared
        ]
        # Under a limit the server may choose any of the matches, so it is told which.
        pinned = {"ids": list(doomed)} if 0 < len(doomed) < len(matches) else {}
        look = by_key(place.look)
        return (yield from apply(self.__whowrote__, planned, lambda: call(**pinned), look))

    @operation
    def _modify(self, call: Call) -> Steps[Any]:
        """Record a collection's rename as a move of every record to another namespace."""
        memory, place = self.__whowrote__, self._place
        old, new = place.namespace, call["new_name"] and place.named(call["new_name"])
        if not new or new == old:
            return (yield call())
        reading = memory.read()
        if (found := (yield from foresee(place.find(None, WHOLE)))) is None:
            return (yield from unforeseen(memory, old, call))
        moved = list(found.values())
        sightings = reading.saw_all([(old, row.key, row.value()) for row in moved])
        planned = [
            ExpectedChange(
                new, row.key, row.value(), options=row.options(), is_sure=True, parents=[seen]
            )
            for row, seen in zip(moved, sightings, strict=True)
        ] + [ExpectedChange(old, row.key, MISSING, is_sure=True) for row in moved]
        return (yield from apply(memory, planned, call))

    @operation
    def _get(self, call: Call) -> Steps[Any]:
        return self._fetch(call, is_whole=_has_value(call["include"]))

    @operation
    def _peek(self, call: Call) -> Steps[Any]:
        return self._fetch(call, is_whole=True)

    def _fetch(self, call: Call, *, is_whole: bool) -> Steps[Any]:
        reading = self.__whowrote__.read()
        result = yield call()
        self._serve(reading, [ResultColumns(result)], is_whole=is_whole)
        return result

    @operation
    def _query(self, call: Call) -> Steps[Any]:
        reading = self.__whowrote__.read()
        result = yield call()
        pages = [ResultColumns(result, at) for at in range(len(result["ids"]))]
        self._serve(reading, pages, is_whole=_has_value(call["include"]))
        return result

    @operation
    def _search(self, call: Call) -> Steps[Any]:
        reading = self.__whowrote__.read()
        result = yield call()
        for at, selected in enumerate(result["select"]):
            is_whole = {"#document", "#metadata"} <= set(selected)
            self._serve(reading, [ResultColumns(result, at)], is_whole=is_whole)
        return result

    def _serve(self, reading: Reading, pages: list[ResultColumns], *, is_whole: bool) -> None:
        """Record the rows of a result, and take what is suspended out of it."""
        namespace = self._place.namespace
        seen = [
            (namespace, key, value_of(document, data) if is_whole or document or data else MISSING)
            for page in pages
            for key, document, data in page.rows()
        ]
        changed, _ = reading.serve_all(
            seen, partial=not is_whole, searched=namespace, hollow=_HOLLOW
        )
        start = 0
        for page in pages if changed else ():
            size = len(page.column("ids"))
            page.change({at: changed[start + at] for at in range(size) if start + at in changed})
            start += size


def _has_value(include: Any) -> bool:
    return "documents" in include and "metadatas" in include
