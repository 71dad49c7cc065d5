"""The `mcp` command."""

from importlib.util import find_spec

from whowrote.errors import UsageError


def mcp() -> None:
    """Serve the queries to a model as read-only MCP tools, over standard input and output."""
    if find_spec("mcp") is None:
        raise UsageError("The MCP server is an extra: pip install 'whowrote[mcp]'")
    from whowrote.mcp.server import run

    run()
