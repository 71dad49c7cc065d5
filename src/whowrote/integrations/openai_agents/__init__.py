"""The OpenAI Agents SDK: `watch(Runner)` makes each run a turn, and `watch(session)` a store."""

from typing import Any

import agents
from agents import Agent, Runner

from whowrote.errors import UsageError
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.openai_agents.runs import watch_runner
from whowrote.integrations.openai_agents.stores import watch_session

TESTED = {"openai-agents": "0.30.0"}

RUNNER_METHODS = Methods(writes="run run_sync run_streamed")
METHODS = Methods(
    reads="get_items find_turns_by_content get_conversation_turns",
    writes="add_items pop_item clear_session delete_branch run_compaction",
    unseen="create_branch_from_turn create_branch_from_content client engine",
    neither="session_id session_settings close ping from_url switch_to_branch list_branches "
    "get_conversation_by_turns get_tool_usage get_session_usage get_turn_usage store_run_usage",
)
_HOOKS: dict[type, dict[str, str]] = {
    Runner: dict.fromkeys(RUNNER_METHODS.writes, "starting_agent input context hooks session"),
    agents.OpenAIResponsesCompactionSession: {"_replace_underlying_session_items": "output_items"},
    agents.SQLiteSession: {"_get_compaction_snapshot": "", "_locked_connection": ""},
    agents.InputGuardrail: {"run": ""},
    agents.OutputGuardrail: {"run": ""},
    agents.ToolInputGuardrail: {"run": "data"},
    agents.ToolOutputGuardrail: {"run": "data"},
}


def watch(target: Any, name: str | None, shared: bool) -> Any:
    if isinstance(target, Agent | Runner):
        raise UsageError("Watch the class that runs agents: Runner = whowrote.watch(Runner).")
    for owner, hooks in _HOOKS.items():
        require_hooks("openai-agents", owner, hooks)
    if isinstance(target, type):
        return (
            watch_runner(target, name or "sessions", shared) if issubclass(target, Runner) else None
        )
    if hasattr(target, "get_items") and hasattr(target, "add_items"):
        return watch_session(target, name or "sessions", shared)
    return None
