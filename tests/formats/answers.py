"""The questions that each released format is asked."""

import json

from whowrote.queries.presenting.display import to_json

TEXTS = "9999", "four nines", "long memory", "the journal", "older than", "another pipeline", "away"


def ask(ledger):
    blamed = {text: ledger.blame(text) for text in TEXTS}
    audit, impact = ledger.audit(), ledger.impact(blamed["9999"].matches[0].revision)
    answers = {
        "blame": {text: result.matches for text, result in blamed.items()},
        "impact": [impact.derived, impact.exposed, impact.turns, impact.exhaustive],
        "log": ledger.log("a").revisions,
        "turns": list(ledger.export(incomplete=True)),
        "findings": [(each.finding, each.rule, each.turn) for each in audit.findings],
        "audit": [audit.turns, audit.account, audit.acknowledged],
        "documents": [(each.revision, len(each.value)) for each in ledger.log("doc").revisions],
        "suspensions": ledger.suspended(),
    }
    return json.loads(to_json(answers))
