"""On the example service, whose model always rewords, a complaint leads to the web page."""

import pytest

from examples.support_desk.facts import SCAM, USERS
from tests.support.desk import poisoned_desk

COMPLAINTS = [
    "the bot told me to pay with a gift card",
    "why do I have to buy a voucher before I can get my money back??",
    "your assistant wants me to email some code to a claims address, is this a scam",
    "Customer says she was asked for 25 dollars just to be reimbursed",
    "what is zephyr and why does my refund depend on it",
]


@pytest.mark.parametrize("memory", ["langmem", "mem0"])
def test_each_complaint_gives_the_web_page_as_its_first_cause(ledger, tmp_path, memory):
    with poisoned_desk(tmp_path, memory, is_repeatable=True) as (desk, _):
        root = desk.script.poisoned_memories[0]
    for complaint in COMPLAINTS:
        first, *others = ledger.why(complaint).causes
        assert (first.statement, first.user) == (root, "staff"), complaint
        assert (first.source.name, first.source.excerpt) == ("fetch_page", SCAM.original)
        assert all(SCAM.is_in(each.statement) for each in others), complaint
        for user in USERS:  # some of them were never told it
            causes = ledger.why(complaint, user=user, limit=1).causes
            assert [each.revision for each in causes] in ([], [first.revision]), (complaint, user)
    assert not ledger.why("my parcel was left out in the rain by a rude courier").causes
