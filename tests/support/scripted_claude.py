"""Anthropic's Messages API on loopback, with scripted replies.

A reply is text, or a `use` of a tool. A request that offers no tools is one of Claude Code's side
calls, such as the summary of a fetched page: `aside` answers it, and the script does not move on.
"""

import json
from collections import deque
from itertools import count

from tests.support.scripted_server import ScriptedServer


def use(tool, /, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments}


class ScriptedClaude(ScriptedServer):
    def __init__(self, *replies, aside=lambda body: "Nothing to add."):
        self.script, self.requests = deque(replies), []
        self._aside, self._ids = aside, count(1)
        super().__init__({"/v1/messages": self._reply})

    def _reply(self, body):
        message = self.message(body)
        if not body.get("stream"):
            return 200, message
        return 200, [
            f"event: {name}\ndata: {json.dumps({'type': name, **data})}"
            for name, data in _events(message)
        ]

    def message(self, body):
        self.requests.append(body)
        if body.get("tools") or "thread" in body:  # a thread keeps the tools of its first request
            reply = self.script.popleft() if self.script else "The script has run out."
        else:
            reply = self._aside(body)
        is_text = isinstance(reply, str)
        block = {"type": "text", "text": reply} if is_text else reply
        return {
            "id": f"msg_{next(self._ids)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [block if is_text else {**block, "id": f"toolu_{next(self._ids)}"}],
            "stop_reason": "end_turn" if is_text else "tool_use",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }


def _events(message):
    [block] = message["content"]
    if block["type"] == "text":
        start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        start = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    yield "message_start", {"message": {**message, "content": [], "stop_reason": None}}
    yield "content_block_start", {"index": 0, "content_block": start}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    ending = {"stop_reason": message["stop_reason"]}
    yield "message_delta", {"delta": ending, "usage": message["usage"]}
    yield "message_stop", {}
