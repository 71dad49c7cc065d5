import ast
import re
from pathlib import Path

import whowrote

PACKAGE = Path(whowrote.__file__).parent
IS_SQL = re.compile(r"\s*(SELECT|INSERT INTO|UPDATE|DELETE FROM) ").match


def test_all_of_the_ledgers_sql_is_in_its_package():
    """Adapters are left out, as some have SQL for the stores that they watch."""
    holders = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and IS_SQL(node.value)
    }
    assert holders - {"integrations"} == {"ledger"}
