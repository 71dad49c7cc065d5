"""Enough of Qdrant's REST API, on loopback and over its local mode, to drive the remote client."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models


def _answer(local, verb, path, body):
    match verb, path:
        case "GET", ["aliases"]:
            return local.get_aliases()
        case "GET", ["collections"]:
            return local.get_collections()
        case "GET", ["collections", name]:
            return local.get_collection(name)
        case "GET", ["collections", name, "exists"]:
            return {"exists": local.collection_exists(name)}
        case "PUT", ["collections", name]:
            return local.create_collection(name, models.CreateCollection(**body).vectors)
        case "PUT", ["collections", name, "points"]:
            upsert = models.UpsertOperation(upsert=body)
            return local.batch_update_points(name, [upsert])[0]
        case "POST", ["collections", name, "points"]:
            return local.retrieve(name, body["ids"], body["with_payload"], body["with_vector"])
        case "POST", ["collections", name, "points", "delete"]:
            return local.delete(name, TypeAdapter(models.PointsSelector).validate_python(body))
        case "POST", ["collections", name, "points", "query"]:
            return local.query_batch_points(name, [models.QueryRequest(**body)])[0]
        case "POST", ["collections", name, "points", "scroll"]:
            ask = models.ScrollRequest(**body)
            points, offset = local.scroll(
                name, ask.filter, ask.limit, None, ask.offset, ask.with_payload, ask.with_vector
            )
            return {"points": points, "next_page_offset": offset}
    raise ValueError(f"No route for {verb} {path}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        server, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            if self.command == "PUT" and server.failure:
                status, reply = server.failure, {"status": {"error": "A scripted failure."}}
            else:
                with server.lock:
                    result = _answer(server.local, self.command, url.path.split("/")[1:], body)
                if "wait=false" in url.query:
                    result = {"operation_id": 0, "status": "acknowledged"}
                status, reply = 200, {"status": "ok", "result": to_jsonable_python(result)}
        except (ValueError, KeyError) as error:
            status, reply = 400, {"status": {"error": str(error)}}
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = serve

    def log_message(self, *_):
        """Nothing is logged."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def qdrant_server():
    """Set `failure` on the result to an HTTP status, and every upsert gets it."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.local, server.lock, server.failure = QdrantClient(":memory:"), threading.Lock(), None
        server.options = {
            "url": f"http://127.0.0.1:{server.server_port}",
            "check_compatibility": False,
            "verify": False,  # there is no TLS here, and loading certificates is slow
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
