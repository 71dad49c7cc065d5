"""Records a run's tool results as sources, model calls as answers, and guardrails as verdicts."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, NamedTuple

from agents import (
    InputGuardrail,
    OutputGuardrail,
    RunHooks,
    ToolInputGuardrail,
    ToolOutputGuardrail,
)
from agents.run_internal.turn_preparation import validate_run_hooks

from whowrote.sdk.turns import Turn

DISTINCTIVE_LENGTH = 8
_INPUT_ROLES = ("user", "system", "developer")

_observer: ContextVar["Observer | None"] = ContextVar("whowrote.agents.observer", default=None)


class _Before(NamedTuple):
    """The turn as it was when a tool began."""

    reads: int
    writes: int


class Observer(RunHooks[Any]):
    """One run's hooks. Each call goes on to the caller's own."""

    def __init__(self, turn: Turn, hooks: Any) -> None:
        self.turn, self._hooks = turn, validate_run_hooks(hooks)
        self._prompt: object = None
        self._tools: dict[object, _Before] = {}
        for name in vars(RunHooks.__origin__).keys() - vars(Observer).keys():  # type: ignore[attr-defined]
            if name.startswith("on_"):
                setattr(self, name, getattr(self._hooks, name))

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: str | None, input_items: Any
    ) -> None:
        self._prompt = [system_prompt, input_items]
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        reply = [
            item.model_dump(mode="json", exclude_unset=True, warnings=False)
            for item in response.output
        ]
        self.turn.answer(reply, prompt=self._prompt, name=agent.name)
        self._prompt = None
        await self._hooks.on_llm_end(context, agent, response)

    def _now(self) -> _Before:
        return _Before(self.turn.recall.count, sum(self.turn.occurrences.values()))

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        self._tools[_call_of(context, tool)] = self._now()
        await self._hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        before = self._tools.pop(_call_of(context, tool), None)
        if before is None or not self._is_recalled(result, before.reads):
            self.turn.source(tool.name, result)
        await self._hooks.on_tool_end(context, agent, tool, result)

    def _is_recalled(self, value: object, since: int = 0) -> bool:
        """Memory is no source: text that a source holds is never taken as copied from a read."""
        shortest = (
            min(DISTINCTIVE_LENGTH, len(value) / 4)
            if isinstance(value, str)
            else DISTINCTIVE_LENGTH
        )
        return bool(self.turn.recall.found_in(value, since=since, shortest=shortest))

    def note_input(self, given: object) -> None:
        """Of a chat, only the newest user messages are input: the rest entered earlier turns."""
        if (outer := _observer.get()) is not None and outer.turn.id == self.turn.id:
            return  # a run inside a run is given what the outer one already has
        messages = [given] if isinstance(given, str) else []
        if isinstance(given, list):
            newest = takewhile(lambda item: _role_of(item) in _INPUT_ROLES, reversed(given))
            messages = [item.get("content") for item in newest if _role_of(item) == "user"][::-1]
        for message in messages:
            if not self._is_recalled(message):
                self.turn.source("user", message)

    def judge(self, name: str, result: Any, data: Any) -> None:
        if not hasattr(result, "behavior"):
            self.turn.verdict(name, allowed=not result.output.tripwire_triggered)
        elif (kind := result.behavior["type"]) != "reject_content":
            self.turn.verdict(name, allowed=kind == "allow")
        else:
            # The run goes on, and so its history is no finding, unless the rejected tool wrote.
            before = self._tools.get(data.context.tool_call_id)
            has_written = before is not None and before.writes < self._now().writes
            self.turn.verdict(name, allowed=not has_written, reason="it rejected one tool call")


def _role_of(item: object) -> object:
    return item.get("role") if isinstance(item, dict) else None


def _call_of(context: Any, tool: Any) -> object:
    return getattr(context, "tool_call_id", None) or tool.name


@contextmanager
def observing(observer: Observer) -> Iterator[Observer]:
    _see_guardrails()
    token = _observer.set(observer)
    try:
        yield observer
    finally:
        _observer.reset(token)


@functools.cache
def _see_guardrails() -> None:
    """Hook the classes: there is no hook for guardrails, and a run's result tells of them late."""
    for kind in (InputGuardrail, OutputGuardrail, ToolInputGuardrail, ToolOutputGuardrail):
        kind.run = _judged(kind.run)  # type: ignore[method-assign]


def _judged(run: Any) -> Any:
    @functools.wraps(run)
    async def judged(guardrail: Any, *args: Any, **kwargs: Any) -> Any:
        result = await run(guardrail, *args, **kwargs)
        if observer := _observer.get():
            observer.judge(guardrail.get_name(), result, args[0] if args else kwargs.get("data"))
        return result

    return judged
