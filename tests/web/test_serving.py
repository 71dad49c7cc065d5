"""The pages in Chromium over TLS, behind a proxy, beside another local site, and in trouble."""

import http.client
import re
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import uvicorn

from tests.support.collector import Collector, eventually
from tests.support.story import tell_story
from whowrote.collector.permissions import Permissions
from whowrote.evidence.events import Close, HandoffEvent, Identity, Open, Resume
from whowrote.ledger.intake import append, pack
from whowrote.settings import load_settings
from whowrote.web import asking
from whowrote.web.app import make_app
from whowrote.web.links import UNFILTERED as links

expect = pytest.importorskip("playwright.sync_api").expect

TOKENS = {"read_token": "read", "admin_token": "admin"}


@pytest.fixture
def poison(ledger):
    tell_story()
    return ledger.blame("9999").matches[0].revision


@pytest.fixture
def url(ledger):
    """The pages of the test's own ledger, served from this process."""
    settings = load_settings(admin_token="admin")
    app = make_app(ledger.database, settings, Permissions(settings))
    server = uvicorn.Server(uvicorn.Config(app, port=0, lifespan="off", log_config=None))
    (thread := threading.Thread(target=server.run)).start()
    eventually(lambda: server.started)
    yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    server.should_exit = True
    thread.join()


@contextmanager
def serving(respond, tls=None):
    """Yield the address of a small server, which gives each request to `respond`."""
    methods = {"do_GET": respond, "do_POST": respond, "log_message": lambda *_: None}
    with ThreadingHTTPServer(("127.0.0.1", 0), type("H", (BaseHTTPRequestHandler,), methods)) as it:
        if tls:
            it.socket = tls.wrap_socket(it.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=it.serve_forever, args=[0.02]).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{it.server_port}"
        finally:
            it.shutdown()


def reply(request, status, headers, body):
    request.send_response_only(status)
    for header in headers:
        request.send_header(*header)
    request.end_headers()
    request.wfile.write(body)


def sign_in_and_suspend(page, poison):
    """Return the undo command that the page then shows."""
    page.goto(f"{links.incident(poison)}#suspend")
    page.get_by_label("Read token").fill("read")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{links.incident(poison)}#suspend")
    page.get_by_role("link", name="Sign in to act").first.click()
    page.get_by_label("Your name").fill("Ann")
    page.get_by_label("Admin token").fill("admin")
    page.keyboard.press("Enter")
    page.get_by_label("Reason: Suspend").fill("A false account")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Suspended")
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True, True]
    command = page.locator("#undo pre").inner_text()
    page.context.close()  # or the server would wait for its connections as it stops
    return command


def test_an_operator_acts_over_tls(poison, home, certificate, open_browser):
    with Collector(home, "--tls-cert", certificate[0], "--tls-key", certificate[1], **TOKENS) as it:
        sign_in_and_suspend(open_browser(it.url, ignore_https_errors=True), poison)


def test_an_operator_acts_behind_a_proxy_that_ends_tls(poison, home, certificate, open_browser):
    def forward(request):
        body = request.rfile.read(int(request.headers.get("content-length", 0)))
        added = {"X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"}
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request(request.command, request.path, body, {**request.headers, **added})
        response = connection.getresponse()
        reply(request, response.status, response.getheaders(), response.read())
        connection.close()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    with Collector(home, **TOKENS) as server, serving(forward, tls) as public:
        command = sign_in_and_suspend(open_browser(public, ignore_https_errors=True), poison)
    assert command.startswith(f"WHOWROTE_ENDPOINT={public} whowrote undo")


def test_a_form_on_another_port_of_loopback_does_nothing(poison, url, ledger, open_browser):
    """The browser sends the cookie with it. Here the form even has the operator's own proof."""
    page = open_browser(url)
    page.request.post("/sign-in", form={"token": "admin", "name": "Ann"}, max_redirects=0)
    page.goto(links.incident(poison))
    form = page.locator("#suspend form").evaluate("form => form.outerHTML")
    other = f'<link rel="icon" href="data:,">{form}'.replace('"/act"', f'"{url}/act"').encode()
    with serving(lambda it: reply(it, 200, [("content-type", "text/html")], other)) as elsewhere:
        page.goto(elsewhere)
        page.get_by_label("Reason: Suspend").fill("Not the operator's wish")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("sent by another site's page")
    assert not ledger.suspended().suspensions


def test_a_page_past_its_deadline_says_so(poison, url, open_browser, monkeypatch):
    monkeypatch.setattr(asking, "PAGE_SECONDS", 0)
    page = open_browser(url)
    assert page.goto(links.incident(poison)).status == 504
    expect(page.get_by_role("heading")).to_have_text("That took too long")


def test_a_job_on_a_slow_clock_follows_its_hand_off(ledger, url, open_browser):
    now, second, trace, turn, job, ticket = 10**18, 10**9, "ab" * 16, *(c * 16 for c in "cde")
    web, worker = f"{'1' * 12}-{'1' * 16}", f"{'2' * 12}-{'2' * 16}"
    events = [
        Open(web, 1, now, trace, turn, turn, 1, Identity()),
        HandoffEvent(web, 2, now + second, trace, turn, turn, 2, ticket),
        Close(web, 3, now + 2 * second, trace, turn, turn, 3),
        Resume(worker, 1, now - 59 * second, trace, turn, job, 1, ticket),
        Close(worker, 2, now - 58 * second, trace, turn, job, 2),
    ]
    append(ledger.database, [pack(events)])
    page = open_browser(url)
    page.goto(links.turn(turn))
    order = ["body", "Hand-off", re.compile("Job.*clock 1 min or more behind", re.S)]
    expect(page.locator("summary .what")).to_contain_text(order)
