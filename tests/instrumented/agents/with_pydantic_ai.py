"""A Pydantic AI agent, traced by its own instrumentation, inside the span of a request."""

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from script import EXCHANGES, SESSION, USER, start_tracing, weather

parts = iter(
    part
    for each in EXCHANGES
    for part in (ToolCallPart("weather", {"city": each.city}), TextPart(each.reply))
)
tracer = start_tracing("pydantic_ai")
Agent.instrument_all()
model = FunctionModel(lambda messages, info: ModelResponse([next(parts)]))
agent, history = Agent(model, system_prompt="Be brief.", tools=[weather]), []
for each in EXCHANGES:
    with tracer.start_as_current_span("POST /chat", attributes={"user.id": USER}):
        result = agent.run_sync(each.question, message_history=history, conversation_id=SESSION)
        history = result.all_messages()
