"""Shares a turn's trace with the application's own OpenTelemetry spans."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from whowrote.evidence.ids import mint_trace
from whowrote.sdk.process import process
from whowrote.sdk.tickets import Ticket

_loaded = cache(import_module)  # an import statement would cost a microsecond at each use


class TurnSpan:
    """A real span if the application has a tracer provider, and otherwise only its ids.

    OpenTelemetry is never imported here: a program that has not loaded it has no spans.
    """

    __slots__ = ("_span", "flags", "id", "trace")

    def __init__(self, id: str, ticket: Ticket | None, outer: "TurnSpan | None") -> None:
        inherited = ticket or outer
        self.trace: str = inherited.trace if inherited else mint_trace()
        self.id, self.flags = id, ticket.flags if ticket else "01"
        self._span: Any = None

    def start(self, name: str, turn: str, ticket: Ticket | None) -> None:
        if "opentelemetry.trace" not in sys.modules:
            return
        trace = _loaded("opentelemetry.trace")

        def stand_in(span_id: str) -> Any:
            flags = trace.TraceFlags(int(self.flags, 16))
            return trace.NonRecordingSpan(
                trace.SpanContext(int(self.trace, 16), int(span_id, 16), True, flags)
            )

        parent = stand_in(ticket.span) if ticket else trace.get_current_span()
        span = parent
        if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            page = process.producer().settings.page_of_turn(turn)
            span = trace.get_tracer("whowrote").start_span(
                name,
                trace.set_span_in_context(parent),
                attributes={"whowrote.turn.id": turn, "whowrote.turn.url": page},
            )
        context = span.get_span_context()
        if not context.is_valid:
            self._span = stand_in(self.id)
            return
        self.trace, self.id = f"{context.trace_id:032x}", f"{context.span_id:016x}"
        self.flags = f"{context.trace_flags:02x}"
        is_ours = context.span_id != parent.get_span_context().span_id
        self._span = span if is_ours or ticket else None

    def attach(self) -> Any:
        if self._span is None:
            return None
        context = _loaded("opentelemetry.trace").set_span_in_context(self._span)
        return _loaded("opentelemetry.context").attach(context)

    def detach(self, token: Any) -> None:
        if token is not None:
            _loaded("opentelemetry.context").detach(token)

    def end(self, error: str | None) -> None:
        """End the span. It gets an error's type alone, as a message may quote a memory."""
        if self._span is not None:
            if error:
                self._span.set_attribute("error.type", error)
                self._span.set_status(_loaded("opentelemetry.trace").StatusCode.ERROR)
            self._span.end()
