"""The names of sources that have a meaning. Any other source is a tool's result or a document."""

#: The user's own words.
USER = "user"
#: Text that a program sent to a model, such as a template around the user's words.
PROMPT = "prompt"
#: What an agent was started with, when the user's words cannot be picked out of it.
INPUT = "input"
