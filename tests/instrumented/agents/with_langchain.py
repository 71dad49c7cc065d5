"""A LangChain agent, traced by OpenInference."""

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from openinference.instrumentation import using_user
from openinference.instrumentation.langchain import LangChainInstrumentor
from script import EXCHANGES, SESSION, USER, start_tracing, weather


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def replies():
    for each in EXCHANGES:
        call = {"name": "weather", "args": {"city": each.city}, "id": f"call-{each.city}"}
        yield from (AIMessage("", tool_calls=[call]), AIMessage(each.reply))


start_tracing("langchain")
LangChainInstrumentor().instrument()
agent = create_agent(
    Scripted(messages=replies()), [weather], system_prompt="Be brief.", checkpointer=InMemorySaver()
)
for each in EXCHANGES:
    with using_user(USER):
        agent.invoke(
            {"messages": [{"role": "user", "content": each.question}]},
            {"configurable": {"thread_id": SESSION}},
        )
