"""Records a run's tool results as sources, model calls as answers, and guardrails as verdicts."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from agents import (
    InputGuardrail,
    OutputGuardrail,
    RunHooks,
    ToolInputGuardrail,
    ToolOutputGuardrail,
    get_current_span,
)
from agents.run_internal.turn_preparation import validate_run_hooks

from whowrote.integrations.common.identity import field
from whowrote.integrations.common.sources import Said, ToolCall, note_input, since_last_reply
from whowrote.sdk.turns import Turn, listeners

_observer: ContextVar["Observer | None"] = ContextVar("whowrote.agents.observer", default=None)


class Observer(RunHooks[Any]):
    """One run's hooks, and its `Listener`. Each call goes on to the caller's own."""

    def __init__(self, turn: Turn, hooks: Any) -> None:
        self.turn, self._hooks = turn, validate_run_hooks(hooks)
        self._prompt: object = None
        self._tools: dict[object, tuple[object, ToolCall]] = {}  # each with its span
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

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        call = ToolCall(tool.name, _arguments_of(context))
        call.has_delegated = getattr(tool, "_is_agent_tool", False)
        self._tools[_call_of(context, tool)] = get_current_span(), call
        await self._hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        _, call = self._tools.pop(_call_of(context, tool), (None, ToolCall(tool.name, None)))
        call.finish(self.turn, result)
        await self._hooks.on_tool_end(context, agent, tool, result)

    def _callers(self) -> list[ToolCall]:
        """Return the running tools that may have made the current call.

        Hooks run in tasks of their own, so only the current span tells one tool from the others.
        Under a span that a tool opened itself, it may be any of them.
        """
        running, here = list(self._tools.values()), get_current_span()
        return [call for span, call in running if span is here] or [call for _, call in running]

    def was_given(self, text: str) -> bool:
        return any(call.was_given(text) for call in self._callers())

    def on_read(self, encoded: bytes | None) -> None:
        for call in self._callers():
            call.on_read(encoded)

    def on_write(self, value: object) -> None:
        for call in self._callers():
            call.on_write(value)

    def note_input(self, given: object) -> None:
        if (outer := _observer.get()) is not None and outer.turn.is_open:
            for call in outer._callers():
                call.has_delegated = True
            return  # a sub-agent's task was written by the outer run, and is not from outside
        if isinstance(given, str):
            note_input(self.turn, "user", given)
        elif isinstance(given, list):
            for name, content in since_last_reply(_said(item, given) for item in reversed(given)):
                note_input(self.turn, name, content)

    def judge(self, name: str, result: Any, data: Any) -> None:
        if not hasattr(result, "behavior"):
            self.turn.verdict(name, allowed=not result.output.tripwire_triggered)
        elif (kind := result.behavior["type"]) != "reject_content":
            self.turn.verdict(name, allowed=kind == "allow")
        else:
            # The run goes on, and so its history is no finding, unless the rejected tool wrote.
            running = self._tools.get(data.context.tool_call_id)
            has_written = running is not None and running[1].has_written
            self.turn.reject_call(name, data.context.tool_name, has_written=has_written)


def _said(item: object, items: list[object]) -> Said:
    """Convert an input item to a message. A tool result's name is found in its call's item."""
    if not str(field(item, "type")).endswith("_call_output"):
        return Said(field(item, "role"), field(item, "content"))
    calls = (each for each in items if field(each, "call_id") == field(item, "call_id"))
    return Said("tool", field(item, "output"), field(next(calls), "name"))


def _arguments_of(context: Any) -> object:
    arguments = getattr(context, "tool_arguments", "")
    with suppress(ValueError):  # the model wrote them
        return json.loads(arguments)
    return arguments


def _call_of(context: Any, tool: Any) -> object:
    return getattr(context, "tool_call_id", None) or tool.name


@contextmanager
def observing(observer: Observer) -> Iterator[Observer]:
    _see_guardrails()
    token, heard = _observer.set(observer), listeners.set((*listeners.get(), observer))
    try:
        yield observer
    finally:
        listeners.reset(heard)
        _observer.reset(token)


@functools.cache
def _see_guardrails() -> None:
    """Patch the guardrail classes to record verdicts.

    The SDK has no hook, and its result comes late.
    """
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
