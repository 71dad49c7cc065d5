import os
import re
import signal
import subprocess
from contextlib import suppress
from urllib.request import urlopen

from tests.support.collector import WHOWROTE, Collector, environment


def test_at_a_terminal_it_says_where_to_send_and_where_to_look(tmp_path):
    ours, theirs = os.openpty()
    command = [*WHOWROTE, "serve", "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen(command, env=environment(tmp_path), stderr=theirs) as server:
        os.close(theirs)
        said = ""
        try:
            while "Ledger" not in said:
                said += os.read(ours, 4096).decode()
            url = re.search(r"Pages +(\S+)", said)[1]
            assert urlopen(url).status == 200
        finally:
            server.send_signal(signal.SIGINT)
    with suppress(OSError), open(ours, "rb", buffering=0) as rest:
        said += rest.read(4096).decode()
    assert f"WHOWROTE_ENDPOINT={url}" in said and f"OTEL_EXPORTER_OTLP_ENDPOINT={url}" in said
    assert "gRPC" in said and "stopped" in said and "{" not in said


def test_redirected_it_writes_json_lines(tmp_path):
    with Collector(tmp_path) as server:
        pass
    assert [line["event"] for line in server.lines] == ["listening", "stopped"]
