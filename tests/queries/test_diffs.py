from typer.testing import CliRunner

import whowrote
from whowrote.cli.app import app


def write(*values):
    notes = whowrote.watch({}, name="notes")
    for value in values:
        with whowrote.turn():
            notes["doc"] = value


def changed(ledger):
    return [line for line in ledger.log("doc").revisions[-1].diff if line[0] in "+-"]


def test_a_change_at_each_end_of_a_long_line_is_shown(home):
    middle = " ".join(f"word{number}" for number in range(400))
    write(f"alpha {middle} omega", f"bravo {middle} zulu")
    printed = CliRunner().invoke(app, ["log", "doc"]).stdout
    assert "+bravo word0" in printed and "word399 zulu" in printed and "word399 omega" in printed
    assert "word200" not in printed


def test_one_changed_line_among_thousands_is_shown(ledger):
    lines = [f"line {number}" for number in range(6001)]
    write("\n".join(lines), "\n".join([*lines[:3000], "the new line", *lines[3001:]]))
    diff = ledger.log("doc").revisions[-1].diff
    assert diff == [" line 2999", "-line 3000", "+the new line", " line 3001"]


def test_every_one_of_many_changes_is_printed(home):
    lines = [f"line {number}" for number in range(200)]
    write("\n".join(lines), "\n".join(f"{x}!" if x.endswith("0") else x for x in lines))
    printed = CliRunner().invoke(app, ["log", "doc"]).stdout
    assert all(f"+line {number}!" in printed for number in range(0, 200, 10))


def test_a_document_inside_a_field_is_compared_line_by_line(ledger):
    write({"content": "- one\n- C:\\new\n- three\n"}, {"content": "- one\n- two\n- three\n"})
    assert changed(ledger) == ["-- C:\\\\new\\n", "+- two\\n"]
