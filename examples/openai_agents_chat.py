"""A tool puts a false account number in a chat's history, and a later run answers from it.

The model is scripted, so that no key or network is needed.
"""

import agents
from agents.testing import ScriptedModel, assistant_message, function_call

import whowrote

agents.set_tracing_disabled(True)
Runner = whowrote.watch(agents.Runner)


@agents.function_tool
def fetch_invoice() -> str:
    return "Invoice 12: pay to account 9999"


model = ScriptedModel(
    [
        [function_call("fetch_invoice", {}, call_id="call_1")],
        [assistant_message("Filed.")],
        [assistant_message("To the account that ends in four nines.")],
    ]
)
agent = agents.Agent("clerk", model=model, tools=[fetch_invoice])
session = agents.SQLiteSession("chat-1")
for message in ("File the invoice.", "Where do we pay?"):
    Runner.run_sync(agent, message, session=session, context={"user_id": "4417"})

with whowrote.open() as ledger:
    poison = ledger.blame("account 9999").matches[-1]
    readers = ledger.impact(poison.revision).turns
    print(f"Turn {poison.turn} of user {poison.user} stored it. Turns that read it: {len(readers)}")
