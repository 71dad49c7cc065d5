"""A webhook on loopback, which checks each post's signature with the specification's library."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


class Receiver(ThreadingHTTPServer):
    """`posts` holds those that it took. It answers with `status`, once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.paths, self.status, self.answering = [], [], 200, threading.Event()
        self.answering.set()
        url = f"http://127.0.0.1:{self.server_port}/hooks/secret-path"
        self.settings = {"webhook_url": url, "webhook_secret": SECRET}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def listed(self, kind):
        return [each for post in self.posts for each in post[kind]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        post, status = Webhook(SECRET).verify(body, dict(self.headers)), self.server.status
        self.server.paths.append(self.path)
        self.server.answering.wait()
        if status == 200:
            self.server.posts.append(post)
        self.send_response(status)
        self.send_header("location", "/moved")
        self.end_headers()

    def log_message(self, *_):
        pass
