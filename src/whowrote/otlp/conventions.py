"""What other pipelines' names mean. Only data lives here.

The tables cover the GenAI conventions, OpenInference, OpenLLMetry, Google ADK, the Vercel AI SDK,
Pydantic AI and Langfuse.

A *fact* is one thing that a span may state, and a *role* is the kind of work that it did. Where a
fact has several attributes, the first one present wins. docs/other-pipelines.md lists them all.
"""

from typing import Literal

Role = Literal[
    "other", "read", "put", "delete", "clear", "inference", "agent", "tool", "retrieval",
    "guardrail", "evaluation",
]  # fmt: skip

#: Maps an attribute, and then its value in lower case, to the span's role.
ROLES: dict[str, dict[str, Role]] = {
    "gen_ai.operation.name": {
        "search_memory": "read",
        "create_memory": "put",
        "update_memory": "put",
        "upsert_memory": "put",
        "delete_memory": "delete",
        "delete_memory_store": "clear",
        "chat": "inference",
        "generate_content": "inference",
        "text_completion": "inference",
        "invoke_agent": "agent",
        "invoke_workflow": "agent",
        "execute_tool": "tool",
        "retrieval": "retrieval",
        "run_guardrail": "guardrail",
        "apply_guardrail": "guardrail",
        "guardrail.run": "guardrail",
    },
    "openinference.span.kind": {
        "llm": "inference",
        "agent": "agent",
        "chain": "agent",
        "tool": "tool",
        "retriever": "retrieval",
        "guardrail": "guardrail",
        "evaluator": "evaluation",
    },
    "traceloop.span.kind": {"workflow": "agent", "agent": "agent", "tool": "tool"},
    "llm.request.type": {"chat": "inference", "completion": "inference"},
    # The span around these, such as `ai.generateText`, only repeats what they hold.
    "ai.operationId": {
        "ai.generatetext.dogenerate": "inference",
        "ai.streamtext.dostream": "inference",
        "ai.generateobject.dogenerate": "inference",
        "ai.streamobject.dostream": "inference",
        "ai.toolcall": "tool",
    },
    "langfuse.observation.type": {
        "generation": "inference",
        "agent": "agent",
        "chain": "agent",
        "tool": "tool",
        "retriever": "retrieval",
        "guardrail": "guardrail",
        "evaluator": "evaluation",
    },
}

#: For a span that states no role: an attribute whose presence gives it one. The first wins.
MARKERS: dict[str, Role] = {
    "gcp.vertex.agent.tool_response": "tool",
    "tool_response": "tool",
    "gcp.vertex.agent.llm_request": "inference",
    "pydantic_ai.all_messages": "agent",
    "final_result": "agent",
}

#: Maps the name of a log record or span event to its role.
EVENT_ROLES: dict[str, Role] = {
    "gen_ai.evaluation.result": "evaluation",
    "gen_ai.guardrail.result": "guardrail",
    "gen_ai.security.finding": "guardrail",
    "gen_ai.client.inference.operation.details": "inference",
    "db.query.result": "retrieval",
    "db.search.result": "retrieval",
}

#: Maps each fact to the attributes that state it.
FACTS: dict[str, tuple[str, ...]] = {
    "host": ("host.id", "host.name", "service.instance.id"),
    "service": ("service.name",),
    "tenant": (
        "tenant.id",
        "traceloop.association.properties.tenant_id",
        "traceloop.association.properties.customer_id",
    ),
    "user": (
        "user.id",
        "enduser.id",
        "traceloop.association.properties.user_id",
        "ai.telemetry.metadata.userId",
        "langfuse.user.id",
    ),
    "hashed_user": ("enduser.pseudo.id", "user.hash"),
    "session": (
        "session.id",
        "gen_ai.conversation.id",
        "traceloop.association.properties.session_id",
        "gcp.vertex.agent.session_id",
        "ai.telemetry.metadata.sessionId",
        "langfuse.session.id",
    ),
    "credential": ("credential.id",),
    "generation": ("credential.generation",),
    "emitted": ("mutation_emitted_count",),
    "evicted": ("buffer_evict",),
    "dropped": ("spans_dropped",),
    "verdict_latency_ms": ("verdict_emit_latency_ms",),
    "window_ms": ("evict_pressure_window_ms",),
    "error": ("error.type",),
    "store": ("gen_ai.memory.store.id",),
    "namespace": ("memory.namespace",),
    "namespace_version": ("memory.version",),
    "captured_at": ("memory.version.captured_at",),
    "exported_at": ("span.exported_at",),
    "records": ("gen_ai.memory.records",),
    "count": ("gen_ai.memory.record.count",),
    "key": ("gen_ai.memory.record.id",),
    "content": ("gen_ai.memory.record.content",),
    "version": ("gen_ai.memory.revision",),
    "query": ("gen_ai.memory.query.text",),
    "prompt": (
        "gen_ai.input.messages",
        "gen_ai.prompt",
        "gcp.vertex.agent.llm_request",
        "ai.prompt.messages",
    ),
    "reply": (
        "gen_ai.output.messages",
        "gen_ai.completion",
        "gcp.vertex.agent.llm_response",
        "ai.response.text",
        "ai.response.object",
    ),
    "requests": ("ai.response.toolCalls",),
    "exchange": ("events",),
    "transcript": ("pydantic_ai.all_messages",),
    "metadata": ("metadata",),
    "first_new": ("pydantic_ai.new_message_index",),
    "input": ("input.value", "traceloop.entity.input", "langfuse.observation.input"),
    "output": (
        "output.value",
        "traceloop.entity.output",
        "final_result",
        "langfuse.observation.output",
    ),
    "tool": ("gen_ai.tool.name", "tool.name", "traceloop.entity.name", "ai.toolCall.name"),
    "call": ("gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"),
    "result": (
        "gen_ai.tool.call.result",
        "gcp.vertex.agent.tool_response",
        "ai.toolCall.result",
        "tool_response",
    ),
    "origin": ("gen_ai.data_source.id",),
    "documents": ("gen_ai.retrieval.documents",),
    "document": ("db.query.result.document", "db.search.result.entity"),
    "guardrail": (
        "gen_ai.guardrail.name",
        "gen_ai.guardrail.component.name",
        "gen_ai.guardrail.policy.id",
    ),
    "decision": (
        "gen_ai.guardrail.action.type",
        "gen_ai.security.action.type",
        "gen_ai.guardrail.verdict.type",
        "gen_ai.security.verdict.type",
        "gen_ai.guardrail.verdict",
        "gen_ai.guardrail.status",
    ),
    "evaluation": ("gen_ai.evaluation.name",),
    "label": ("gen_ai.evaluation.score.label",),
    "evaluations": (),
}

_IN, _OUT = "llm.input_messages.N.message", "llm.output_messages.N.message"

#: Lists that are spelled as one attribute per cell, N being the row: attribute to fact and column.
#: A column such as `parts.text` belongs to item M of a list inside the row.
CELLS: dict[str, tuple[str, str]] = {
    f"{_IN}.role": ("prompt", "role"),
    f"{_IN}.name": ("prompt", "name"),
    f"{_IN}.tool_call_id": ("prompt", "tool_call_id"),
    f"{_IN}.content": ("prompt", "content"),
    f"{_IN}.contents.M.message_content.text": ("prompt", "parts.text"),
    f"{_IN}.tool_calls.M.tool_call.id": ("prompt", "tool_calls.id"),
    f"{_IN}.tool_calls.M.tool_call.function.name": ("prompt", "tool_calls.name"),
    f"{_OUT}.content": ("reply", "content"),
    f"{_OUT}.contents.M.message_content.text": ("reply", "parts.text"),
    f"{_OUT}.tool_calls.M.tool_call.function.name": ("reply", "tool_calls.name"),
    f"{_OUT}.tool_calls.M.tool_call.function.arguments": ("reply", "tool_calls.arguments"),
    "gen_ai.prompt.N.role": ("prompt", "role"),
    "gen_ai.prompt.N.tool_call_id": ("prompt", "tool_call_id"),
    "gen_ai.prompt.N.content": ("prompt", "content"),
    "gen_ai.prompt.N.tool_calls.M.id": ("prompt", "tool_calls.id"),
    "gen_ai.prompt.N.tool_calls.M.name": ("prompt", "tool_calls.name"),
    "gen_ai.completion.N.content": ("reply", "content"),
    "gen_ai.completion.N.tool_calls.M.name": ("reply", "tool_calls.name"),
    "gen_ai.completion.N.tool_calls.M.arguments": ("reply", "tool_calls.arguments"),
    "retrieval.documents.N.document.id": ("documents", "id"),
    "retrieval.documents.N.document.content": ("documents", "content"),
    "evaluations.N.evaluation.name": ("evaluations", "name"),
    "evaluations.N.evaluation.label": ("evaluations", "label"),
}

IDENTITY = ("tenant", "user", "session", "credential", "generation", "hashed_user")
COUNTERS = ("emitted", "evicted", "dropped", "verdict_latency_ms", "window_ms")
RESOURCE = ("host", "service", *IDENTITY)
ON_ANY_SPAN = (*IDENTITY, *COUNTERS, "error", "evaluations")
_TOKEN = ("store", "namespace", "namespace_version", "captured_at", "exported_at")
_MEMORY = (*_TOKEN, "records", "count", "key", "content", "version")

#: Maps each role to the facts that are looked up for it, besides those of any span.
WANTED: dict[Role, tuple[str, ...]] = {
    "other": _TOKEN,
    "read": _MEMORY,
    "put": _MEMORY,
    "delete": (*_MEMORY, "query"),
    "clear": _MEMORY,
    "inference": (*_TOKEN, "prompt", "reply", "requests", "exchange", "input", "output"),
    "agent": (*_TOKEN, "prompt", "reply", "transcript", "first_new", "input", "output", "metadata"),
    "tool": (*_MEMORY, "tool", "call", "result", "output"),
    "retrieval": ("origin", "documents", "document", "output"),
    "guardrail": ("guardrail", "decision"),
    "evaluation": ("evaluation", "label"),
}

#: For each role, maps a fact to another that is skipped when the first is present.
SUPERSEDES: dict[Role, dict[str, str]] = {
    "inference": {"prompt": "input", "reply": "output"},
    "tool": {"result": "output"},
    "retrieval": {"documents": "output"},
}

#: Tools that are known to work on memory. Any tool with memory attributes counts too.
MEMORY_TOOLS: dict[str, Role] = {
    **dict.fromkeys(
        (
            "search_memory", "search_memories", "get_memory", "get_memories", "list_memories",
            "load_memory", "preload_memory", "read_memory", "recall_memory", "retrieve_memory",
            "search_memory_facts", "archival_memory_search",
        ),
        "read",
    ),
    **dict.fromkeys(
        (
            "add_memory", "add_memories", "create_memory", "update_memory", "upsert_memory",
            "save_memory", "store_memory", "write_memory", "manage_memory", "remember",
            "memory_insert", "memory_replace", "core_memory_append", "core_memory_replace",
            "archival_memory_insert",
        ),
        "put",
    ),
    **dict.fromkeys(("delete_memory", "delete_memories", "delete_all_memories"), "delete"),
}  # fmt: skip

#: Maps a word in an unknown memory tool's name to its role. With no such word, it is a write.
TOOL_VERBS: dict[str, Role] = {
    **dict.fromkeys(
        ("search", "get", "list", "load", "read", "recall", "retrieve", "query", "find", "fetch",
         "lookup"),
        "read",
    ),
    **dict.fromkeys(("delete", "remove", "forget"), "delete"),
}  # fmt: skip

#: Maps a label in lower case to whether it allows the turn. Any other label decides nothing.
LABELS: dict[str, bool] = {
    **dict.fromkeys(("allow", "allowed", "pass", "passed", "safe"), True),
    **dict.fromkeys(("block", "blocked", "deny", "denied", "reject", "rejected", "unsafe"), False),
}
#: A guardrail that fails blocks. An evaluation that fails, say for relevance, need not.
DECISIONS: dict[str, bool] = {**LABELS, "fail": False, "failed": False}

#: Values of `error.type`, in lower case, that show a write was refused. Others leave it in doubt.
REFUSALS = frozenset(
    (
        "400", "401", "403", "404", "409", "412", "413", "422", "429", "invalid_argument",
        "not_found", "already_exists", "permission_denied", "unauthenticated", "keyerror",
        "typeerror", "valueerror", "validationerror", "permissionerror", "connectionrefusederror",
    )
)  # fmt: skip

Speaker = Literal["user", "assistant", "tool", "system"]

#: Maps a message's role, in lower case, to its speaker.
SPEAKERS: dict[str, Speaker] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}

PartKind = Literal["text", "request", "result", "thought"]

#: Maps the type of a message's part to what it holds. Gemini and Bedrock use a key as the type.
PARTS: dict[str, PartKind] = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), "text"),
    **dict.fromkeys(
        ("tool_call", "tool-call", "tool_use", "function_call", "functionCall", "toolUse",
         "server_tool_call"),
        "request",
    ),
    **dict.fromkeys(
        ("tool_call_response", "tool-result", "tool_result", "function_call_output",
         "function_response", "functionResponse", "toolResult", "server_tool_call_response"),
        "result",
    ),
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking"), "thought"),
}  # fmt: skip

#: Where a request or a reply keeps its messages. The first key present wins.
MESSAGE_KEYS = ("messages", "contents", "choices", "candidates", "generations", "new_message")
#: Where an agent's input or output keeps its text, or a structure that holds the text.
INPUT_KEYS = ("prompt", "input", "inputs", "question", "query", "message", "kwargs", "args")
OUTPUT_KEYS = ("output", "outputs", "answer", "response", "result", "text", "raw")

#: OpenInference has this in the metadata of a graph's step, which only repeats the graph's state.
GRAPH_STEP = '"langgraph_node"'
#: Google ADK starts with these words when it passes one agent's output to another as the user's.
RELAYED_BY_ADK = "For context:"
#: Google ADK adds a span of this tool's name that repeats the results of parallel calls.
MERGED_TOOLS = "(merged tools)"
REDACTED = "__REDACTED__"
#: Names that many machines give themselves, and that so prove no shared clock.
ANONYMOUS_HOSTS = frozenset(("", "localhost", "localhost.localdomain", "unknown"))
