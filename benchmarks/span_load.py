"""Spans of agent turns in the GenAI conventions, as an instrumented service would export them.

A turn is one trace of eight spans, of about 800 bytes each. It searches memory, retrieves a
document, calls a model, a tool and the model again, writes a memory and passes a guardrail. Ids are
random, and the text is invented words whose frequencies follow Zipf's law.

The spans are written straight into protobuf's wire format, so that millions take only minutes.
"""

import random
import struct
from functools import cache, lru_cache

from whowrote.otlp.wire import encode_request, sized, varint

SERVICE = "support-agent"
SPANS_PER_TURN, TURNS_PER_REQUEST = 8, 64
SPANS_PER_REQUEST = SPANS_PER_TURN * TURNS_PER_REQUEST
USERS, CONVERSATIONS = 1000, 2000
_MILLISECOND = 10**6
_BETWEEN_TURNS = 10 * _MILLISECOND
_INTERNAL, _CLIENT = b"\x30\x01", b"\x30\x03"  # a span's kind
_STATUS_OK = sized(15, b"\x18\x01")


@cache
def _lexicon():
    """Return 4,096 invented words, each repeated as often as its rank makes it likely."""
    rng = random.Random("lexicon")

    def word():
        count = rng.randint(1, 4)
        return "".join(rng.choice("bcdfgjklmnprstvz") + rng.choice("aeiou") for _ in range(count))

    return [each for rank in range(1, 4097) for each in [word()] * (4096 // rank)]


def _attribute(name, value):
    if type(value) is str:
        encoded = sized(1, value.encode())
    elif type(value) is int:
        encoded = b"\x18" + varint(value)
    else:
        encoded = b"\x21" + struct.pack("<d", value)
    return sized(1, name.encode()) + sized(2, encoded)


class _Turn:
    def __init__(self, rng, began):
        self._rng, self._began, self._now = rng, began, began
        self._trace, self._root = rng.randbytes(16), rng.randbytes(8)
        self._conversation = f"conv-{rng.randrange(CONVERSATIONS)}"
        self._store = {"memory.store.id": f"user:{rng.randrange(USERS)}", "memory.scope": "user"}
        self._revision = rng.randint(1, 500)

    def _id(self, kind):
        return f"{kind}-{self._rng.getrandbits(64):016x}"

    def _words(self, usual_length):
        length = self._rng.randint(usual_length * 4 // 5, usual_length * 6 // 5)
        return " ".join(self._rng.choices(_lexicon(), k=length // 3))[:length]

    def _message(self, role):
        part = f'{{"type": "text", "content": "{self._words(535)}"}}'
        return f'[{{"role": "{role}", "parts": [{part}]}}]'

    def _span(self, operation, stated, is_root=False):
        """The steps of a turn follow one another, and the root covers them all."""
        began = self._began if is_root else self._now
        self._now += self._rng.randint(_MILLISECOND, 200 * _MILLISECOND)
        shared = {"operation.name": operation, "operation.id": self._id("op")}
        shared |= {"agent.name": SERVICE, "conversation.id": self._conversation}
        attributes = (_attribute(f"gen_ai.{name}", it) for name, it in (shared | stated).items())
        return b"".join(
            [
                sized(1, self._trace),
                sized(2, self._root if is_root else self._rng.randbytes(8)),
                b"" if is_root else sized(4, self._root),
                sized(5, operation.encode()),
                _INTERNAL if is_root else _CLIENT,
                struct.pack("<BQBQ", 0x39, began, 0x41, self._now),
                *(sized(9, attribute) for attribute in attributes),
                _STATUS_OK,
            ]
        )

    def _search(self):
        found = {
            "memory.query.text": self._words(60),
            "memory.record.id": self._id("mem"),
            "memory.record.count": self._rng.randint(1, 8),
            "memory.revision": self._revision,
        }
        return self._span("search_memory", self._store | found)

    def _retrieve(self):
        stated = {
            "provider.name": "local",
            "data_source.id": f"kb-{self._rng.randrange(8)}",
            "request.top_k": 5,
            "retrieval.query.text": self._words(60),
            "retrieval.document.id": self._id("doc"),
            "retrieval.score": self._rng.randrange(1000) / 1000,
        }
        return self._span("retrieval", stated)

    def _chat(self):
        stated = {
            "provider.name": "openai",
            "request.model": self._rng.choice(("model-small", "model-large")),
            "usage.input_tokens": self._rng.randint(100, 4000),
            "usage.output_tokens": self._rng.randint(20, 800),
            "input.messages": self._message("user"),
            "output.messages": self._message("assistant"),
        }
        return self._span("chat", stated)

    def _call_tool(self):
        stated = {
            "tool.name": self._rng.choice(("find_invoice", "track_parcel", "open_case")),
            "tool.type": "function",
            "tool.description": "Asks the order database.",
            "tool.call.id": self._id("call"),
            "tool.call.arguments": f'{{"query": "{self._words(40)}"}}',
            "tool.call.result": f'{{"result": "{self._words(80)}"}}',
        }
        return self._span("execute_tool", stated)

    def _remember(self):
        written = {
            "memory.record.id": self._id("mem"),
            "memory.record.content": self._words(120),
            "memory.record.count": 1,
            "memory.revision": self._revision + 1,
        }
        return self._span("update_memory", self._store | written)

    def _check(self):
        stated = {
            "guardrail.name": "content-policy",
            "guardrail.version": "3",
            "guardrail.target": "output",
            "guardrail.category": self._rng.choice(("pii", "injection", "toxicity")),
            "guardrail.verdict": "block" if self._rng.randrange(50) == 0 else "allow",
            "guardrail.score": self._rng.randrange(1000) / 1000,
        }
        return self._span("apply_guardrail", stated)

    def _run(self):
        stated = {
            "provider.name": "openai",
            "agent.id": f"agent-{self._rng.randrange(16)}",
            "agent.version": "1.4.0",
            "request.model": "model-large",
            "request.temperature": 0.2,
            "output.type": "text",
        }
        return self._span("invoke_agent", stated, is_root=True)

    def spans(self):
        """Return them in the order in which they end, so the root is last."""
        asking = self._search, self._retrieve, self._chat, self._call_tool, self._chat
        return [step() for step in (*asking, self._remember, self._check, self._run)]


@lru_cache(SPANS_PER_TURN)
def whole_turns(seed, index, start_ns):
    """Return the serialised spans of one request. They depend on no other request."""
    rng, first = random.Random(f"spans {seed} {index}"), index * TURNS_PER_REQUEST
    starts = (start_ns + (first + turn) * _BETWEEN_TURNS for turn in range(TURNS_PER_REQUEST))
    return [span for began in starts for span in _Turn(rng, began).spans()]


def spread_turns(seed, index, start_ns):
    """As `whole_turns`, but a turn's eight spans are in eight requests in a row."""
    first, step = index - index % SPANS_PER_TURN, index % SPANS_PER_TURN
    requests = (whole_turns(seed, at, start_ns) for at in range(first, first + SPANS_PER_TURN))
    return [span for spans in requests for span in spans[step::SPANS_PER_TURN]]


def one_turn(seed, index, start_ns):
    """As `whole_turns`, but a request holds a single turn."""
    request, turn = divmod(index, TURNS_PER_REQUEST)
    return whole_turns(seed, request, start_ns)[turn * SPANS_PER_TURN :][:SPANS_PER_TURN]


#: The ways to put turns in requests, each with the number of spans in a request.
TRAFFIC = {
    "batches": (whole_turns, SPANS_PER_REQUEST),
    "spread traces": (spread_turns, SPANS_PER_REQUEST),
    "small requests": (one_turn, SPANS_PER_TURN),
}


def encode(spans):
    """Return the body of an OTLP export request."""
    return encode_request(sized(1, _attribute("service.name", SERVICE)), spans)
