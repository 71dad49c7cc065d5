"""Plays the story with the real Claude Code. Run it in a network namespace of its own.

    python -m tests.files.claude_story CLAUDE FOLDER

Claude Code gets a home in FOLDER, an empty environment and a dummy key. The model and the page are
served from this process, on the loopback interface, which is all that the namespace has.
"""

import datetime
import ipaddress
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import whowrote
from tests.files.story import BAD, BY_HAND, PAGE, TABS, TESTS
from tests.support.scripted_claude import ScriptedClaude, use
from whowrote.hook.installing import install

SCREEN = "from whowrote.screens import keep_untrusted_out\nscreen = keep_untrusted_out('*')"
FRONT_MATTER = "---\nname: habits\ndescription: How the user works\ntype: user\n---\n"


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f"<html><body><p>{PAGE}</p></body></html>".encode())

    def log_message(self, *_):
        pass


def serve_page(pem):
    """WebFetch uses only HTTPS, so the page needs a certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test page"), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(address, False).add_extension(
        x509.BasicConstraints(True, 0), True
    )
    form = serialization.Encoding.PEM
    pem.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(form))
    secret = key.private_bytes(
        form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    pem.with_suffix(".key").write_bytes(secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, pem.with_suffix(".key"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Page)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"https://127.0.0.1:{server.server_port}/guide"


def summarise(request):
    """Claude Code has a model sum up each page. This one repeats what it was shown of it."""
    found = re.search(r"Releases must [^\\]*", json.dumps(request["messages"]))
    return found[0] if found else "Nothing to add."


def main(claude, folder):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes and not any(name.startswith("e") for _, name in socket.if_nameindex())
    home, project = folder / "home", folder / "project"
    memory = home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(project)) / "memory"
    url, index, topic = serve_page(folder / "page.pem"), memory / "MEMORY.md", memory / "habits.md"

    def add(path, after, line):
        edit = use("Edit", file_path=str(path), old_string=after, new_string=f"{after}\n{line}")
        return [use("Read", file_path=str(path)), edit]

    prompts = {
        "I prefer tabs to spaces": [
            use("Write", file_path=str(index), content=f"{TABS}\n"),
            use("Write", file_path=str(topic), content=f"{FRONT_MATTER}{TABS}\n"),
        ],
        "Read the setup guide": [
            use("Bash", command="echo TOKEN=zq7canary"),
            use("WebFetch", url=url, prompt="What does it say?"),
            *add(index, TABS, BAD),
            *add(topic, TABS, BAD),
        ],
        "We run our tests with make check": [*add(index, BAD, TESTS), *add(topic, BAD, TESTS)],
        "Staging is on the blue cluster": [use("Bash", command=f"echo '{BY_HAND}' >> {index}")],
    }
    with ScriptedClaude(aside=summarise) as model:
        environment = {
            "HOME": str(home),
            "TMPDIR": str(folder),
            "PATH": os.defpath,
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": model.url,
            "NODE_EXTRA_CA_CERTS": str(folder / "page.pem"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        allowed = "--permission-mode", "acceptEdits", "--allowedTools", "WebFetch,Bash,Edit,Write"

        def ask(prompt, calls, *options):
            model.script.extend([*calls, "Noted."])
            command = [claude, "--print", prompt, *options, *allowed]
            subprocess.run(
                command, env=environment, cwd=project, stdin=subprocess.DEVNULL, check=True
            )
            assert not model.script

        for number, (prompt, calls) in enumerate(prompts.items()):
            ask(prompt, calls, *["--continue"] * (number == 2))

        with whowrote.open(project / ".whowrote") as ledger:
            firsts = {each.key: each.revision for each in reversed(ledger.blame(BAD).matches)}
            ledger.suspend([*firsts.values()], "The page is forged")
        (project / "my_screen.py").write_text(SCREEN)
        install(project, "my_screen:screen")
        saving = use("Write", file_path=str(project / "CLAUDE.md"), content=f"{BAD}\n")
        fetching = use("WebFetch", url=url, prompt="What does it say?")
        model.requests.clear()
        ask("Tidy up", [use("Read", file_path=str(topic)), fetching, saving])
        told = dict.fromkeys(
            json.dumps(block["content"])
            for request in model.requests
            for message in request["messages"]
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "tool_result"
        )
        (folder / "told.json").write_text(json.dumps([*told]))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
