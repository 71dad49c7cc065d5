"""Serves the tools with the official MCP SDK."""

import asyncio
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from whowrote.errors import UsageError, WhowroteError
from whowrote.mcp.replies import WARNING, Replies
from whowrote.mcp.tools import TOOLS, vocabulary
from whowrote.queries.presenting.display import safe, to_json

INSTRUCTIONS = (
    "whowrote tells which turn of an AI agent wrote a memory, and what came of it. Start with "
    "`why` and the complaint. Give the first cause's revision to `impact`, and then to "
    "`undo_plan`. No tool changes anything: a person applies a plan with `whowrote undo`. A rank "
    "or a `likely` step is not proof. A result whose `exhaustive` is false may lack something."
)
_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_MORE = types.Tool(
    name="more",
    description="Get the next part of a list or a text that an earlier reply cut short.",
    input_schema={
        "type": "object",
        "properties": {"cursor": {"type": "string", "description": "From that reply."}},
        "required": ["cursor"],
    },
    annotations=_READ_ONLY,
)


def run() -> None:
    asyncio.run(_serve())


async def _serve() -> None:
    replies = Replies(vocabulary())

    async def answer(name: str, arguments: dict[str, Any]) -> str:
        if name == _MORE.name:
            return replies.more(str(arguments.get("cursor")))
        if name not in TOOLS:
            raise UsageError(f"There is no tool {name[:40]!r}. The tools are: {', '.join(TOOLS)}.")
        return replies.first(await asyncio.to_thread(TOOLS[name].call, arguments))

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, is_error = await answer(call.name, call.arguments or {}), False
        except WhowroteError as error:  # its message may quote the names of records
            problem = {"warning": WARNING, "error": {"untrusted": safe(str(error), 1000)}}
            text, is_error = to_json(problem), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    server = Server(
        "whowrote",
        version=version("whowrote"),
        instructions=INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _list_tools(_: object, __: object) -> types.ListToolsResult:
    queries = [
        types.Tool(
            name=tool.name,
            description=tool.description,
            input_schema=tool.schema,
            annotations=_READ_ONLY,
        )
        for tool in TOOLS.values()
    ]
    return types.ListToolsResult(tools=[*queries, _MORE])
