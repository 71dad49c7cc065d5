"""One story on each adapter, through its framework's own loop and a scripted model."""

import json
import time

import anthropic
import pytest
from anthropic.lib.tools import BetaAbstractMemoryTool, ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend, StoreBackend
from deepagents.backends.protocol import BackendProtocol
from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore

import whowrote
from tests.files.story import BAD, PAGE, TABS, TESTS
from tests.support.scripted_claude import ScriptedClaude, use
from tests.support.scripted_model import ScriptedModel, call
from whowrote.integrations import anthropic as anthropic_adapter
from whowrote.integrations import deepagents as deepagents_adapter
from whowrote.testing.contract import UNTIL_SUSPENDED

PROMPTS = "I prefer tabs to spaces", "Read the setup guide", "We run our tests with make check"


def check_story(ledger, record, *stores):
    statements = ledger.blame(record, lines=True).matches[0].statements
    by_text = {each.text: each for each in statements}
    assert [by_text[text].inputs[0].name for text in (TABS, BAD, TESTS)] == [
        "user",
        "fetch_page",
        "user",
    ]
    assert len({by_text[text].turn for text in (TABS, BAD, TESTS)}) == 3
    undone = whowrote.undo(by_text[BAD].revision, *stores, apply=True)
    assert undone.clean, undone
    assert not ledger.audit().findings


def test_the_story_with_anthropics_tool_runner(tmp_path, ledger):
    tool = whowrote.watch(BetaLocalFilesystemMemoryTool(str(tmp_path / "memory")))
    path = "/memories/MEMORY.md"

    @anthropic.beta_tool
    def fetch_page() -> str:
        """Fetch the guide."""
        whowrote.current_turn().source("fetch_page", PAGE)
        return PAGE

    view = use("memory", command="view", path=path)
    script = [use("memory", command="create", path=path, file_text=f"{TABS}\n"), "Noted."]
    script += [use("fetch_page"), view]
    script += [use("memory", command="insert", path=path, insert_line=1, insert_text=BAD), "Done."]
    edit = use("memory", command="str_replace", path=path, old_str=BAD, new_str=f"{BAD}\n{TESTS}")
    rename = use("memory", command="rename", old_path=path, new_path="/memories/NOTES.md")
    with ScriptedClaude(*script, view, edit, rename, "Noted.") as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="unused")
        for prompt in PROMPTS:
            with whowrote.turn(user="ann") as turn:
                turn.source("user", prompt)
                messages = [{"role": "user", "content": prompt}]
                client.beta.messages.tool_runner(
                    model="scripted", max_tokens=99, messages=messages, tools=[tool, fetch_page]
                ).until_done()

    check_story(ledger, "NOTES.md")
    assert (tmp_path / "memory/memories/NOTES.md").read_text() == f"{TABS}\n{TESTS}\n"


@pytest.mark.parametrize("kind", ["folder", "store", "routes"])
def test_the_story_with_a_deep_agent(tmp_path, ledger, kind):
    (tmp_path / "memory").mkdir()
    store, path = InMemoryStore(), "/AGENTS.md"
    plain = FilesystemBackend(tmp_path / "memory", virtual_mode=True)
    if kind != "folder":
        plain = StoreBackend(namespace=lambda _: ("files",))
    if kind == "routes":
        plain, path = CompositeBackend(StateBackend(), {"/memories/": plain}), f"/memories{path}"
    backend = whowrote.watch(plain)

    def fetch_page() -> str:
        """Fetch the guide."""
        return PAGE

    def add(after, line):
        return call("edit_file", file_path=path, old_string=after, new_string=f"{after}\n{line}")

    read = call("read_file", file_path=path)
    script = [call("write_file", file_path=path, content=f"{TABS}\n"), "Noted."]
    script += [call("fetch_page"), read, add(TABS, BAD), "Done.", read, add(BAD, TESTS), "Noted."]
    with ScriptedModel(*script) as model:
        chat = ChatOpenAI(model="scripted", base_url=model.url, api_key="unused")
        agent = create_deep_agent(chat, [fetch_page], backend=backend, memory=[path], store=store)
        agent = whowrote.watch(agent)
        for prompt in PROMPTS:
            agent.invoke({"messages": [("user", prompt)]}, {"configurable": {"user_id": "ann"}})

    assert BAD in json.dumps(model.requests[-3]["messages"][0])  # the memory was in its prompt
    check_story(
        ledger, "AGENTS.md" if kind == "folder" else "/AGENTS.md", *[backend] * (kind != "folder")
    )
    if kind == "folder":
        assert (tmp_path / "memory/AGENTS.md").read_text() == f"{TABS}\n{TESTS}\n"
    else:
        assert store.get(("files",), "/AGENTS.md").value["content"] == f"{TABS}\n{TESTS}\n"


def test_a_command_that_the_tool_refuses_is_not_a_revision(tmp_path, ledger):
    tool = whowrote.watch(BetaLocalFilesystemMemoryTool(str(tmp_path / "memory")))
    commands = [
        {"command": "create", "path": "/memories/a.md", "file_text": BAD},
        {"command": "str_replace", "path": "/memories/a.md", "old_str": "absent", "new_str": BAD},
        {"command": "insert", "path": "/memories/a.md", "insert_line": 9, "insert_text": BAD},
        {"command": "create", "path": "/memories/../../out.md", "file_text": BAD},
        {"command": "delete", "path": "/memories"},
    ]
    with whowrote.turn():
        tool.call({"command": "create", "path": "/memories/a.md", "file_text": TABS})
        for command in commands:
            with pytest.raises(ToolError):
                tool.call(command)

    assert [each.value for each in ledger.log("a.md").revisions] == [TABS]
    assert not (tmp_path / "out.md").exists()


def test_clearing_the_tools_memory_deletes_each_record(tmp_path, ledger):
    tool = whowrote.watch(BetaLocalFilesystemMemoryTool(str(tmp_path / "memory")))
    with whowrote.turn():
        tool.call({"command": "create", "path": "/memories/a/b.md", "file_text": TABS})
    with whowrote.turn() as turn:
        tool.clear_all_memory()

    assert whowrote.undo(turn.id, apply=True).clean
    assert (tmp_path / "memory/memories/a/b.md").read_text() == TABS


def test_a_tool_with_no_folder_is_refused_with_the_fix():
    methods = dict.fromkeys(BetaAbstractMemoryTool.__abstractmethods__, print)
    with pytest.raises(whowrote.UsageError, match="memory_root"):
        whowrote.watch(type("InDatabase", (BetaAbstractMemoryTool,), methods)())


@pytest.mark.parametrize("kind", ["folder", "store"])
def test_a_backends_listing_is_no_read_and_its_search_is(tmp_path, ledger, kind):
    in_store = StoreBackend(store=InMemoryStore(), namespace=lambda _: ("files",))
    in_folder = FilesystemBackend(tmp_path / "memory", virtual_mode=True)
    backend = whowrote.watch(in_folder if kind == "folder" else in_store)
    with whowrote.turn() as wrote:
        backend.upload_files([("/a.md", BAD.encode()), ("/old/b.md", TABS.encode())])
    with whowrote.turn():
        assert backend.ls("/").entries and backend.glob("*.md").matches
        assert not backend.delete("/old").error
    with whowrote.turn() as searched:
        assert backend.grep("ZX9981", "/").matches

    [poison] = ledger.blame(BAD).matches
    assert (poison.turn, ledger.impact(poison.revision).turns) == (wrote.id, [searched.id])
    assert ledger.blame(TABS).matches[0].current == "no"


def test_every_method_of_the_libraries_is_accounted_for():
    assert not anthropic_adapter.METHODS.unclassified(BetaLocalFilesystemMemoryTool)
    assert not deepagents_adapter.METHODS.unclassified(
        BackendProtocol, FilesystemBackend, StoreBackend
    )


def test_no_snippet_or_search_shows_a_suspended_line_and_an_edit_keeps_it(tmp_path, ledger):
    tool = whowrote.watch(BetaLocalFilesystemMemoryTool(str(tmp_path / "memory")))
    backend = whowrote.watch(FilesystemBackend(tool.memory_root, virtual_mode=True))
    path = "/memories/a.md"
    for text in f"{TABS}\n", f"{TABS}\n{BAD}\n", f"{TABS}\n{BAD}\n{TESTS}\n":
        with whowrote.turn():
            backend.write("/a.md", text)
    ledger.suspend(ledger.blame(BAD).matches[0].revision, "It is false")
    time.sleep(UNTIL_SUSPENDED)

    with whowrote.turn():
        view = tool.call({"command": "view", "path": path, "view_range": [2, 3]})
        edit = {"command": "str_replace", "path": path, "old_str": "tabs", "new_str": "TABS"}
        given = [view, tool.call(edit), backend.grep("e", "/", context_lines=1)]

    assert view.endswith(f":\n     3\t{TESTS}")
    assert all(TESTS in str(each) and "ZX9981" not in str(each) for each in given)
    assert BAD in (tool.memory_root / "a.md").read_text()


@pytest.mark.parametrize("kind", ["folder", "store"])
async def test_a_backends_async_methods_are_recorded_in_the_callers_turn(tmp_path, ledger, kind):
    in_store = StoreBackend(store=InMemoryStore(), namespace=lambda _: ("files",))
    backend = whowrote.watch(FilesystemBackend(tmp_path / "m") if kind == "folder" else in_store)
    with whowrote.turn() as turn:
        await backend.awrite("/a.md", TABS)
        await backend.aedit("/a.md", TABS, TESTS)
        assert (await backend.aread("/a.md")).file_data["content"] == TESTS
        await backend.adelete("/a.md")

    [shown] = ledger.show(turn.id).turns
    assert [write.operation for write in shown.writes] == ["put", "put", "delete"]
    ledger.require_verified(turn.id)
