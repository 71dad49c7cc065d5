"""The names of sources that have a meaning. Any other source is a tool's result or a document."""

#: The user's own words.
USER = "user"
#: Text that a program sent to a model, such as a template around the user's words.
PROMPT = "prompt"
#: What an agent was started with, when the user's words cannot be picked out of it.
INPUT = "input"


def with_place(tool: str, place: str) -> str:
    """Name a tool's result by the page or the file that it came from too."""
    return f"{tool} {place}"


def without_place(name: str) -> str:
    """Take the address or the path out of a source's name, since an erasure must reach that."""
    tool, _, place = name.partition(" ")
    return tool if place.startswith(("http://", "https://", "/")) else name
