"""A Google ADK agent, traced by its own instrumentation, inside the span of a request."""

import asyncio

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part
from script import EXCHANGES, SESSION, USER, start_tracing, weather

parts = iter(
    part
    for each in EXCHANGES
    for part in (
        Part.from_function_call(name="weather", args={"city": each.city}),
        Part(text=each.reply),
    )
)


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=Content(role="model", parts=[next(parts)]))


async def main():
    tracer = start_tracing("adk")
    model = Scripted(model="scripted")
    runner = InMemoryRunner(
        Agent(name="guide", model=model, instruction="Be brief.", tools=[weather])
    )
    await runner.session_service.create_session(
        app_name=runner.app_name, user_id=USER, session_id=SESSION
    )
    for each in EXCHANGES:
        message = Content(role="user", parts=[Part(text=each.question)])
        with tracer.start_as_current_span("POST /chat", attributes={"user.id": USER}):
            async for _ in runner.run_async(user_id=USER, session_id=SESSION, new_message=message):
                pass


asyncio.run(main())
