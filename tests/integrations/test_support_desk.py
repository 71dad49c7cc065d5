"""The whole job, on a service whose model always rewords. Its script's own record is the truth."""

import pytest

from examples.support_desk.facts import SCAM
from tests.support.desk import poisoned_desk


@pytest.mark.parametrize("memory", ["langmem", "mem0"])
def test_the_desk_is_poisoned_and_its_audit_is_clean(memory, ledger, tmp_path):
    with poisoned_desk(tmp_path, memory) as (desk, _):
        script = desk.script
        held = sorted(desk.memory.texts())
    assert held == sorted(script.poisoned_memories + script.innocent_memories)
    assert len(script.bad_answers) == 30 and SCAM.original not in held
    assert ledger.findings().findings == []
