"""Each rule that follows a poison, broken. The form is that of `tests.simulation.mutants`."""

MUTANTS = {
    "rules/view.py": {
        "a job's result is out of view": ('return "job" if', "return None if"),
        "an outer turn is out of view": ('return "outer-turn" if', "return None if"),
        "a nested turn is out of view": ('return "nested-turn" if', "return None if"),
        "another user's turn is out of view": ('return "other-user"', "return None"),
        "a sub-agent's task is from outside": ("if turn.outer is None or ", "if True or "),
    },
    "rules/words.py": {
        "a script without spaces has no words": ("words.add(pair)", "pass"),
    },
    "rules/statements.py": {
        "a flag is poison": ("if not sentence.is_scalar]", "if True]"),
        "a label needs a source": ("is_label = bool(key) and", "is_label = False and"),
    },
    "rules/copies.py": {
        "a correction is a copy": (
            "return bool(old.figures - new.figures and",
            "return bool(0 and",
        ),
        "a copy is never derived": ("if not is_explained(", "if False and is_explained("),
    },
    "rules/suspicion.py": {
        "what no source explains is cleared": ("if is_unexplained or any(", "if False and any("),
        "an identifier is not telling": (
            "is_answer or any(map(is_identifier, telling))",
            "is_answer",
        ),
        "rare words are not telling": ("if is_many or is_answer or", "if"),
        "one shared word is likely": (
            "LIKELY_WORDS, LIKELY_SHARE = 2,",
            "LIKELY_WORDS, LIKELY_SHARE = 0,",
        ),
        "a copy of a correction is likely": (
            "others := _other_identifiers(new, poison)",
            "others := ()",
        ),
    },
    "queries/lineage/poison.py": {
        "a tool's echo of the poison explains": (
            "not (self._carries[content.json] or",
            "not (False or",
        ),
        "a tool's echo of a suspect explains": (" or self._quotes_a_suspect(source)", ""),
        "all of a record is poison": (
            "text_of(node.content).without(self.text_before(node))",
            "text_of(node.content)",
        ),
        "all of an included record is poison": ("confirmed or {}", "{}"),
    },
    "queries/lineage/spread.py": {
        "a plain thread is out of view": ("if not each.judged.turn.id]", "if False]"),
        "the same page is out of view": ("in same_sources:", "in ():"),
        "the walk stops at a suspect": (
            "self._queues[reached.grade].append(node)",
            'self._queues[reached.grade] += [node] * (reached.grade == "derived")',
        ),
        "a reworded answer stays out of its session": (
            "if is_faint and self._",
            "if False and self._",
        ),
        "a swept answer stays out of its session": (
            "if found and not self._",
            "if False and self._",
        ),
    },
    "queries/lineage/audience.py": {
        "a session is out of view": ("if faint or presence.faint_in_session is None:", "if False:"),
        "no session holds it": ("if holds and judged.turn.id else", "if False else"),
    },
    "queries/lineage/affected.py": {
        "a faint answer is not listed": ("for faint in False, True:", "for faint in (False,):"),
    },
    "queries/lineage/bystanders.py": {
        "every unfinished turn is harmless": (
            "if judged.is_remedy and not turn.reads:",
            "if True:",
        ),
    },
    "queries/lineage/limits.py": {
        "a gap cannot be accepted": (
            "Limits(*sort_out([*own, *found]),",
            "Limits([*own, *found], [],",
        ),
    },
    "queries/undo/reviews.py": {
        "a possible suspect is harmless": (
            "unsure=concern not in HARMLESS",
            'unsure=concern not in (*HARMLESS, "possible")',
        ),
    },
    "queries/lineage/decisions.py": {
        "a dismissal is forgotten": ('self.about(subjects, "dismiss"):', "():"),
    },
    "queries/undo/including.py": {
        "an included restore takes its undo back": ('if link.basis == "restore"]', "if False]"),
    },
    "remedy/live/sweep.py": {
        "the store is not swept": ("if recogniser.has_runs else ()", "if False else ()"),
    },
    "remedy/erase/suspects.py": {
        "an erasure forgets its hits": ("map(snapshot.node, remembered)", "()"),
    },
    "remedy/erase/scope.py": {
        "an included unwatched value stays": (" or entry.id in self._included", ""),
    },
    "remedy/transcripts/inspection.py": {
        "a possible message is harmless": ("return has_doubt or ", "return "),
    },
}
