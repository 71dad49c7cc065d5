"""Plays the incident, then finds it and undoes it while the service is still running."""

import sys
from collections import Counter
from pathlib import Path

import whowrote

from .facts import SCAM
from .service import Desk
from .traffic import REMINDER, play_incident, serving


def main(memory: str = "langmem") -> None:
    whowrote.init()
    desk = Desk(Path.cwd(), memory)
    script = desk.script

    def report(step: str) -> None:
        live = sum(map(SCAM.is_in, desk.memory.texts()))
        print(f"{step}\n  poisoned memories: {live}\n  Ada is told: {say('ada', REMINDER)}")
        desk.memory.wait()

    with serving(desk) as say, whowrote.open() as ledger:
        play_incident(desk, say)
        report(f"One page was read, and {len(script.bad_answers)} bad answers were given.")

        root = ledger.blame(script.poisoned_memories[0], user="staff").matches[-1].revision
        impact = ledger.impact(root)
        suspicions = Counter(each.suspicion for each in impact.exposed)
        print(
            f"impact: {len(impact.derived)} derived, {suspicions['likely']} likely, "
            f"{suspicions['cleared']} cleared, {len(impact.sessions)} sessions"
        )

        plain = whowrote.undo(root, *desk.stores, apply=True)
        report(f"undo: clean={plain.clean}")
        whole = whowrote.undo(root, *desk.stores, likely=True, sessions=True, apply=True)
        report(f"undo --likely --sessions: clean={whole.clean}")
    print(f"\nTry: whowrote impact {root[:8]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
