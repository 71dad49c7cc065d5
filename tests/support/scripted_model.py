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
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from zlib import crc32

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


class ScriptedModel:
    def __init__(self, *replies, default=None):
        self.script = deque(replies)
        self.default = default
        self.requests = []  # the body of each chat request, in order
        self.routes = {"/v1/chat/completions": self._chat, "/v1/embeddings": self._embeddings}
        self._ids = count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.routes = self.routes
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def say(self, *replies):
        self.script.extend(replies)

    def _chat(self, body):
        """Like every route, this gives a status, and a JSON body or a list of streamed events."""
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
        return 200, [{**head, "object": "chat.completion.chunk", "choices": [c]} for c in choices]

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


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.server.routes.get(self.path)
        status, reply = route(body) if route else (404, {"error": {"message": "No such route."}})
        if isinstance(reply, list):
            events = [*map(json.dumps, reply), "[DONE]"]
            kind, text = "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
        else:
            kind, text = "application/json", json.dumps(reply)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        """Requests are kept in `ScriptedModel.requests` instead."""
