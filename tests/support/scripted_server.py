"""The HTTP server on loopback that the scripted models share.

A route takes a request's JSON body. It gives a status, and either a JSON body or a list of the
server-sent events to stream, each as its text.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedServer:
    def __init__(self, routes):
        self.routes = routes
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.routes = routes
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.server.routes.get(self.path.partition("?")[0])
        status, reply = route(body) if route else (404, {"error": {"message": "No such route."}})
        if isinstance(reply, list):
            kind, text = "text/event-stream", "".join(f"{event}\n\n" for event in reply)
        else:
            kind, text = "application/json", json.dumps(reply)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        """The models keep their requests instead."""
