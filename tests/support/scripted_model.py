"""An OpenAI-compatible server on loopback whose replies are scripted: chat and embeddings.

    with ScriptedModel() as model:
        model.say(call("fetch_invoice", vendor="acme"), "Done.")
        OpenAI(base_url=model.url, api_key="unused").chat.completions.create(...)

A reply is text, a `call`, a list of calls, an HTTP status, or a function from the request's body
to one of those. `default` answers once the script has run out.
"""

import base64
import json
import math
import re
import struct
from collections import deque
from itertools import count
from zlib import crc32

from tests.support.scripted_server import ScriptedServer

DIMENSIONS = 64
USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


def embed(text, dimensions=DIMENSIONS):
    """A unit vector of hashed words: texts are near when they share words."""
    vector = [0.0] * dimensions
    for word in re.findall(r"\w+", text.lower()) or [""]:
        vector[crc32(word.encode()) % dimensions] += 1.0
    length = math.hypot(*vector)
    return [part / length for part in vector]


def call(tool, /, **arguments):
    """A reply that asks for a tool."""
    return {"name": tool, "arguments": json.dumps(arguments)}


class ScriptedModel(ScriptedServer):
    def __init__(self, *replies, default=None):
        self.script = deque(replies)
        self.default = default
        self.requests = []  # the body of each chat request, in order
        self._ids = count(1)
        super().__init__({"/v1/chat/completions": self._chat, "/v1/embeddings": self._embeddings})
        self.url += "/v1"

    def say(self, *replies):
        self.script.extend(replies)

    def _chat(self, body):
        self.requests.append(body)
        try:
            reply = self.script.popleft()
        except IndexError:
            reply = self.default
        if callable(reply):
            reply = reply(body)
        if reply is None:
            return 400, {"error": {"message": "The model's script has run out."}}
        if isinstance(reply, int):
            return reply, {"error": {"message": "A scripted failure."}}
        message, finish = self._message(reply)
        head = {"id": f"chatcmpl-{next(self._ids)}", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return 200, {**head, "object": "chat.completion", "choices": [choice], "usage": USAGE}
        words = re.findall(r"\s*\S+|\s+", message["content"] or "")
        deltas = [{**message, "content": ""}, *({"content": word} for word in words)]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        chunks = ({**head, "object": "chat.completion.chunk", "choices": [c]} for c in choices)
        return 200, [f"data: {each}" for each in (*map(json.dumps, chunks), "[DONE]")]

    def _message(self, reply):
        if isinstance(reply, str):
            return {"role": "assistant", "content": reply}, "stop"
        calls = [
            {"index": index, "id": f"call_{next(self._ids)}", "type": "function", "function": one}
            for index, one in enumerate([reply] if isinstance(reply, dict) else reply)
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"

    def _embeddings(self, body):
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        data = []
        for index, text in enumerate(texts):
            vector = embed(str(text), body.get("dimensions") or DIMENSIONS)
            if body.get("encoding_format") == "base64":
                vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            data.append({"object": "embedding", "index": index, "embedding": vector})
        return 200, {"object": "list", "model": body["model"], "data": data, "usage": USAGE}
