"""The docs' examples run, their commands and links exist, and the reference keeps up."""

import re
import shlex
from pathlib import Path

import msgspec
import pytest
import typer

from tests.support.programs import run_script
from tests.support.transcripts import replay, without_ids_and_times
from whowrote.cli.app import app
from whowrote.rules.correlation import EXPLANATIONS
from whowrote.rules.findings import FIXES
from whowrote.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
COMMANDS = typer.main.get_command(app).commands
REFERENCE = (ROOT / "docs/reference.md").read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def options_of(command):
    return {name for option in command.params for name in option.opts if name.startswith("--")}


def section(title):
    return REFERENCE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def rows(title):
    return dict(re.findall(r"^\| `([\w-]+)[^|]*\|(.*)", section(title), re.MULTILINE))


@each([page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, tmp_path):
    run_script("\n".join(blocks(page, "python")), cwd=tmp_path)


@each([page for page in PAGES if blocks(page, "console")])
def test_the_output_that_a_page_shows_is_what_its_commands_print(page, tmp_path):
    today = without_ids_and_times(replay(page, tmp_path))
    assert without_ids_and_times(page.read_text()) == today, "Run scripts/refresh_docs.py."


@each(PAGES)
def test_commands_and_their_options_exist(page):
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|\s)whowrote ([a-z][^|>#\n&]*)", text):
        name, *words = shlex.split(line)
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= options_of(COMMANDS[name]), line


@each(PAGES)
def test_links_and_named_tests_exist(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        assert (target := page.parent / (name or page.name)).exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"
    files = [*ROOT.glob("tests/**/*.py"), ROOT / "src/whowrote/testing/contract.py"]
    tests = "".join(path.read_text() for path in files)
    for name in re.findall(r"`(test_\w+)`", page.read_text()):
        assert f"def {name}(" in tests, name


def test_the_reference_has_every_command_with_its_options():
    common = set(re.findall(r"--[\w-]+", section("Commands").split("\n|")[0]))
    documented = rows("Commands")
    assert set(documented) == set(COMMANDS)
    for name, row in documented.items():
        listed, real = set(re.findall(r"--[\w-]+", row)), options_of(COMMANDS[name])
        assert real - common <= listed <= real, name


def test_the_reference_has_every_setting_finding_and_reason():
    settings = {f"WHOWROTE_{field.name.upper()}" for field in msgspec.structs.fields(Settings)}
    assert set(rows("Settings")) == settings
    assert set(rows("Findings")) == set(FIXES)
    assert set(rows("Reasons for a read's correlation")) == set(EXPLANATIONS)
