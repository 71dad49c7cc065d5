"""Tools for pytest: a ledger for testing your agent, and the contract suite for an adapter.

Enable the fixture with `pytest_plugins = ["whowrote.testing"]`.
"""

import pytest

pytest.register_assert_rewrite("whowrote.testing.contract")

from whowrote.testing.contract import Contract  # noqa: E402
from whowrote.testing.driver import Driver  # noqa: E402
from whowrote.testing.fixtures import assert_clean, whowrote_ledger  # noqa: E402

__all__ = ["Contract", "Driver", "assert_clean", "whowrote_ledger"]
