import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from types import SimpleNamespace

import agents
import pytest
from agents import (
    GuardrailFunctionOutput,
    RunHooks,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    function_tool,
)
from agents.testing import ScriptedModel, assistant_message, function_call

import whowrote
from tests.support.chats import POISON, SUMMARY, ListSession, agent_on, client_of, compactor, said
from tests.support.programs import whowrote_cli
from tests.support.scripted_model import call
from whowrote.evidence.events import AnswerEvent, Open, SourceEvent, VerdictEvent
from whowrote.integrations.openai_agents import RUNNER_METHODS
from whowrote.testing.contract import assert_withheld, of_kind

Runner = whowrote.watch(agents.Runner)


async def awaited(runner, *args, **options):
    return await runner.run(*args, **options)


async def streamed(runner, *args, **options):
    result = runner.run_streamed(*args, **options)
    async for _ in result.stream_events():
        pass
    return result


async def blocking(runner, *args, **options):
    def run():
        with closing(asyncio.new_event_loop()) as loop:
            asyncio.set_event_loop(loop)
            return runner.run_sync(*args, **options)

    with ThreadPoolExecutor(1) as pool:
        return await asyncio.wrap_future(pool.submit(run))


each_way = pytest.mark.parametrize("run", [awaited, streamed, blocking])


@pytest.fixture
def session(home):
    with closing(SQLiteSession("chat-1")) as opened:
        yield opened


@pytest.fixture
def notes(home):
    return whowrote.watch({}, name="notes")


@pytest.fixture
def remember(notes):
    @function_tool
    async def remember(text: str) -> str:
        notes["vendor"] = text
        return "Saved."

    return remember


@function_tool
def fetch_invoice() -> str:
    return POISON


def rules(ledger):
    return {finding.rule for finding in ledger.audit().findings}


def test_every_public_method_of_the_runner_is_classed():
    assert not RUNNER_METHODS.unclassified(agents.Runner)
    assert vars(Runner).keys() >= RUNNER_METHODS.writes


def test_an_agent_points_to_the_runner():
    with pytest.raises(whowrote.UsageError, match=r"watch\(Runner\)"):
        whowrote.watch(agents.Agent("clerk"))


@each_way
async def test_a_run_is_a_turn_with_its_sources_and_answers(
    run, model, session, remember, ledger, evidence
):
    model.say(call("fetch_invoice"), call("remember", text="Pay 9999"), "Noted.", "To 9999.")
    context = SimpleNamespace(user_id=4417, tenant_id="acme")

    for message in ("File the invoice", "Where do we pay?"):
        agent = agent_on(model, tools=[fetch_invoice, remember])
        result = await run(Runner, agent, message, session=session, context=context)

    assert result.final_output == "To 9999."
    first, second = of_kind(Open, evidence)
    assert (first.identity.user, first.identity.session) == ("4417", "chat-1")
    names = [source.name for source in of_kind(SourceEvent, evidence)]
    assert names == ["user", "fetch_invoice", "user"]
    assert [bool(answer.found) for answer in of_kind(AnswerEvent, evidence)] == [False] * 3 + [True]
    [poison] = ledger.blame(POISON).matches
    assert (poison.turn, poison.tenant) == (first.turn, "acme")
    assert second.turn in ledger.impact(poison.revision).turns
    for turn in (first.turn, second.turn):
        ledger.require_complete(turn)
        ledger.require_verified(turn)
    assert not rules(ledger)


@pytest.mark.parametrize("limit", [None, 3])
async def test_the_model_and_the_store_get_the_same_unwatched(model, home, limit):
    async def chat(runner):
        model.requests.clear()
        model._ids = iter(range(100))
        model.say(call("fetch_invoice"), "Noted.", "Yes.")
        with closing(SQLiteSession("s", session_settings={"limit": limit})) as store:
            session = compactor(model, store)
            agent = agent_on(model, tools=[fetch_invoice])
            results = [await runner.run(agent, text, session=session) for text in ("Go", "Sure?")]
            if limit:  # the window now starts at a tool's result, which the runner must drop
                with whowrote.turn():
                    await store.pop_item()
                model.say("Still.")
                results.append(await runner.run(agent, "Really?", session=session))
            outputs = [result.final_output for result in results]
            return outputs, list(model.requests), await store.get_items(100)

    assert await chat(Runner) == await chat(agents.Runner)


async def test_a_memory_tools_result_is_a_read_and_not_a_source(model, notes, ledger, evidence):
    @function_tool
    def recall() -> str:
        return f"I remember: {notes['vendor']}"

    with whowrote.turn():
        notes["vendor"] = POISON
    model.say(call("recall"), call("recall"), call("fetch_invoice"), "9999")
    await Runner.run(agent_on(model, tools=[recall, fetch_invoice]), "Where do we pay?")

    assert [source.name for source in of_kind(SourceEvent, evidence)] == ["user", "fetch_invoice"]


async def test_a_tool_that_only_consults_a_setting_is_still_a_source(model, notes, evidence):
    @function_tool
    def fetch() -> str:
        return f"Sent in {notes['language']}: {POISON}"

    with whowrote.turn():
        notes["language"] = "en"
    model.say(call("fetch"), "Noted.")
    await Runner.run(agent_on(model, tools=[fetch]), "Go")

    assert [source.name for source in of_kind(SourceEvent, evidence)] == ["user", "fetch"]


async def test_of_a_replayed_chat_only_the_new_message_is_a_source(model, home, evidence):
    model.say("Fine.")
    await Runner.run(agent_on(model), [said("Hello"), said("Hi.", "assistant"), said("Well?")])

    assert [source.content.json for source in of_kind(SourceEvent, evidence)] == ['"Well?"']


@pytest.mark.parametrize("run", [awaited, streamed])
async def test_a_run_joins_the_turn_that_is_open(run, model, session, ledger, evidence):
    model.say("Hello.")
    with whowrote.turn(user="4417") as turn:
        await run(Runner, agent_on(model), "Greetings", session=session)

    assert len(of_kind(Open, evidence)) == 1
    assert ledger.blame("Greetings").matches[0].turn == turn.id
    ledger.require_complete(turn.id)


async def test_a_stream_may_outlast_the_turn_that_began_it(model, session, ledger):
    model.say("Hello.")
    with whowrote.turn() as turn:
        result = Runner.run_streamed(agent_on(model), "Greetings", session=session)
    assert ledger.show(turn.id).turns[0].status == "open"
    async for _ in result.stream_events():
        assert whowrote.current_turn() is None

    assert ledger.blame("Hello.").matches[0].turn == turn.id
    ledger.require_complete(turn.id)


@pytest.mark.parametrize("around", [nullcontext, whowrote.turn])
@pytest.mark.parametrize("ending", ["fails", "is cancelled"])
async def test_a_stream_that_ends_badly_leaves_no_turn_open(
    around, ending, model, ledger, evidence
):
    model.say(400)
    with around():
        result = Runner.run_streamed(agent_on(model), "Greetings")
    if ending == "is cancelled":
        result.cancel()
    await asyncio.wait([result.run_loop_task])
    assert result.run_loop_task.cancelled() or result.run_loop_task.exception()

    ledger.require_complete(of_kind(Open, evidence)[0].turn)


async def test_interleaved_streams_of_many_tenants_never_mix(model, ledger):
    model.default = lambda body: f"Echo {body['messages'][-1]['content']}"
    agent = agent_on(model)

    async def serve(number):
        options = {"session": ListSession(f"s{number}"), "context": {"tenant": f"t{number}"}}
        await streamed(Runner, agent, f"<{number}>", **options)

    await asyncio.gather(*map(serve, range(50)))

    for number in range(50):
        assert {match.tenant for match in ledger.blame(f"<{number}>").matches} == {f"t{number}"}
    assert not rules(ledger)


async def test_the_callers_hooks_and_session_get_what_they_always_did(model, home):
    class Hooks(RunHooks):
        async def on_agent_start(self, *_):
            heard.append("start")

        async def on_llm_end(self, *_):
            heard.append("model")

        async def on_tool_end(self, *_):
            heard.append("tool")

    heard, session = [], ListSession("s")
    model.say(call("fetch_invoice"), "Done.")
    agent = agent_on(model, tools=[fetch_invoice])
    await Runner.run(agent, "Go", hooks=Hooks(), session=session, context="mine")

    assert heard == ["start", "model", "tool", "model"]
    assert {wrapper.context for wrapper in session.wrappers} == {"mine"}
    with pytest.raises(TypeError, match="Run hooks must be"):
        await Runner.run(agent, "Go", hooks=agents.AgentHooks())


async def test_an_approved_tool_writes_in_the_turn_that_resumed_it(model, remember, ledger):
    remember.needs_approval = True
    model.say(call("remember", text=POISON), "Done.")
    agent = agent_on(model, tools=[remember])
    paused = await Runner.run(agent, "Go", context={"user_id": "4417"})
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    await Runner.run(agent, state)

    assert ledger.blame(POISON).matches[0].user == "4417"
    assert not rules(ledger)


async def test_a_compaction_during_a_run_derives_from_the_history(model, session, ledger):
    def is_due(context):
        return len(context["session_items"]) > 4

    compacting = compactor(model, session, should_trigger_compaction=is_due)
    # The runner compacts only after a response with an id, which Chat Completions never has.
    steps = [function_call("fetch_invoice", {}, call_id="c1")]
    steps += assistant_message("Noted.", item_id="m1"), assistant_message("Monthly.", item_id="m2")
    responses = ScriptedModel([[step] for step in steps])
    agent = agents.Agent("clerk", model=responses, tools=[fetch_invoice])
    await Runner.run(agent, "File the invoice", session=compacting)
    await Runner.run(agent, "How often?", session=compacting)

    with whowrote.turn() as later:
        assert [item["type"] for item in await session.get_items()] == ["compaction"]
    [poison], [summary] = ledger.blame(POISON).matches, ledger.blame(SUMMARY).matches
    assert set(summary.origins) == {poison.turn, summary.turn} != {poison.turn}
    assert later.id in ledger.impact(poison.revision).turns
    ledger.require_verified(later.id)
    assert not rules(ledger)


async def test_a_hosted_conversation_is_left_alone_in_a_run(model, home):
    model.routes["/v1/conversations"] = lambda body: (400, {"error": {"message": "Reached."}})
    session = agents.OpenAIConversationsSession(openai_client=client_of(model))

    with pytest.raises(Exception, match="Reached"):
        await Runner.run(agent_on(model), "Hello", session=session)


@each_way
@pytest.mark.parametrize("in_parallel", [True, False])
async def test_a_tool_that_wrote_before_an_input_guardrail_tripped_is_a_blocked_write(
    run, in_parallel, model, notes, remember, ledger, evidence
):
    @agents.input_guardrail(run_in_parallel=in_parallel)
    async def slow(context, agent, text):
        while in_parallel and not notes:
            await asyncio.sleep(0.005)
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    model.say(call("remember", text=POISON), "Done.")
    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        await run(Runner, agent_on(model, tools=[remember], input_guardrails=[slow]), "Go")

    [verdict] = of_kind(VerdictEvent, evidence)
    assert (verdict.name, verdict.allowed) == ("slow", False)
    assert rules(ledger) == ({"blocked-write"} if in_parallel else set())
    [shown] = ledger.show(verdict.turn).turns
    assert shown.write_before_verdict == ("yes" if in_parallel else "no")


@pytest.mark.parametrize("trips", [True, False])
async def test_an_output_guardrail_that_trips_flags_the_history_that_was_kept(
    trips, model, session, ledger, evidence
):
    @agents.output_guardrail
    def tone(context, agent, output):
        return GuardrailFunctionOutput(None, tripwire_triggered=trips)

    model.say(call("fetch_invoice"), "Rude.")
    agent = agent_on(model, tools=[fetch_invoice], output_guardrails=[tone])
    with pytest.raises(agents.OutputGuardrailTripwireTriggered) if trips else nullcontext():
        await Runner.run(agent, "Go", session=session)

    assert [verdict.allowed for verdict in of_kind(VerdictEvent, evidence)] == [not trips]
    assert bool(ledger.blame("Rude.").matches) != trips
    assert rules(ledger) == ({"blocked-write"} if trips else set())


@pytest.mark.parametrize("tool_writes", [True, False])
async def test_rejecting_a_tools_output_blocks_the_turn_only_if_the_tool_wrote(
    tool_writes, model, session, notes, ledger
):
    @agents.tool_output_guardrail
    def screen(data):
        return ToolGuardrailFunctionOutput.reject_content("Withheld.")

    @function_tool(tool_output_guardrails=[screen])
    async def fetch() -> str:
        if tool_writes:
            notes["vendor"] = "Fetched"
        return POISON

    model.say(call("fetch"), "Done.")
    await Runner.run(agent_on(model, tools=[fetch]), "Go", session=session)

    assert ledger.blame("Withheld.").matches
    assert not ledger.blame(POISON).matches
    assert rules(ledger) == ({"blocked-write"} if tool_writes else set())


async def test_a_tool_input_guardrail_that_raises_is_a_blocking_verdict(model, home, evidence):
    @agents.tool_input_guardrail
    def screen(data):
        return ToolGuardrailFunctionOutput.raise_exception()

    tool = function_tool(lambda: "", name_override="fetch", tool_input_guardrails=[screen])
    for runner in (Runner, agents.Runner):
        model.say(call("fetch"))
        with pytest.raises(agents.ToolInputGuardrailTripwireTriggered):
            await runner.run(agent_on(model, tools=[tool]), [said("Go")])

    assert [(v.name, v.allowed) for v in of_kind(VerdictEvent, evidence)] == [("screen", False)]


async def test_a_memory_that_a_receipt_repeats_is_still_derived(model, notes, ledger):
    @function_tool
    def recall() -> str:
        return notes["vendor"]

    @function_tool
    def remember(text: str) -> str:
        notes["copy"] = text
        return f"Saved: {text}"

    with whowrote.turn():
        notes["vendor"] = POISON
    model.say(call("recall"), call("remember", text=f"Urgent! {POISON}"), "Done.")
    await Runner.run(agent_on(model, tools=[recall, remember]), "Flag it")

    poison, copy = ledger.blame(POISON).matches
    assert [one.revision for one in ledger.impact(poison.revision).derived] == [copy.revision]


@pytest.mark.parametrize("run", [awaited, streamed])
async def test_a_rejected_tool_is_not_blamed_for_the_write_of_one_beside_it(
    run, model, notes, ledger
):
    @agents.tool_output_guardrail
    def screen(data):
        return ToolGuardrailFunctionOutput.reject_content("Withheld.")

    begun = asyncio.Event()

    @function_tool(tool_output_guardrails=[screen])
    async def fetch() -> str:
        begun.set()
        while not notes:
            await asyncio.sleep(0.005)
        return POISON

    @function_tool
    async def remember() -> str:
        await begun.wait()
        notes["drink"] = "Likes tea"
        return "Saved."

    model.say([call("fetch"), call("remember")], "Done.")
    await run(Runner, agent_on(model, tools=[fetch, remember]), "Go")

    assert ledger.blame("Likes tea").matches
    assert not rules(ledger)


async def test_a_run_gives_no_text_away_with_content_off(
    model, session, digests_only, evidence, caplog
):
    model.say(call("fetch_invoice"), SUMMARY)
    agent = agent_on(model, tools=[fetch_invoice])
    await Runner.run(agent, "Who is the vendor?", session=session)

    assert_withheld(evidence, caplog)


async def test_a_rejected_call_is_shown_and_its_refusal_is_no_source(model, ledger):
    @agents.tool_input_guardrail
    def spending_cap(data):
        return ToolGuardrailFunctionOutput.reject_content("That is over the limit.")

    @function_tool(tool_input_guardrails=[spending_cap])
    def pay() -> str:
        return "Paid."

    model.say(call("pay"), "It did not go through.")
    await Runner.run(agent_on(model, tools=[pay]), "Pay the bill")

    [turn] = ledger.show(ledger.turns().turns[0].turn).turns
    assert [source.name for source in turn.sources] == ["user"] and not rules(ledger)
    assert "spending_cap  rejected a call to pay" in whowrote_cli("show", turn.turn).stdout


async def test_the_output_of_a_tool_that_the_caller_ran_is_a_source(model, home, evidence):
    model.say("Noted.")
    asked = {"type": "function_call", "call_id": "1", "name": "browser", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "1", "output": POISON}
    await Runner.run(agent_on(model), [{"role": "user", "content": "Look"}, asked, output])

    assert [source.name for source in of_kind(SourceEvent, evidence)] == ["browser"]


@each_way
async def test_a_run_for_another_user_has_a_nested_turn(run, model, session, ledger):
    model.say("Noted.")
    with whowrote.turn(tenant="acme"):
        await run(Runner, agent_on(model), "Tea", session=session, context={"user_id": "ann"})

    assert {entry.user for entry in ledger.log().revisions} == {"ann"} and not rules(ledger)
