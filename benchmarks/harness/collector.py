"""`whowrote serve`, as a server under load."""

import sys
from functools import cached_property
from pathlib import Path

import whowrote
from benchmarks.harness.figures import require
from benchmarks.harness.servers import Server, wait_until
from whowrote.ledger.intake import backlog
from whowrote.ledger.sqlite import segments, text_search

WHOWROTE = str(Path(sys.executable).with_name("whowrote"))


class Collector(Server):
    health_path = "/healthz"
    poll_seconds = 0.01

    def __init__(self, folder, signal="traces"):
        super().__init__(folder)
        self.ingest_path, self.url = f"/v1/{signal}", f"http://127.0.0.1:{self.port}"

    def command(self):
        return [WHOWROTE, "serve", "--port", str(self.port)]

    def environment(self):
        return {"WHOWROTE_HOME": str(self.folder)}

    def __exit__(self, *error):
        if "ledger" in vars(self):
            self.ledger.close()
        super().__exit__(*error)

    @cached_property
    def ledger(self):
        return whowrote.open(self.folder)

    def stored(self):
        """A query would empty the inbox itself, and so hide that work from the collector's bill."""
        return 0 if backlog(self.ledger.database) else self.ledger.overview().account.stored

    def wait_for_index(self):
        def has_caught_up():
            with self.ledger.database.read() as session:
                return not (text_search.has_unindexed(session) or segments.has_unmerged(session))

        wait_until(has_caught_up, "the text was indexed", 0.1, patience=3600)

    def require_balanced(self, emitted):
        account = self.ledger.overview().account  # the audit would first rank every trace
        require(account.emitted == account.stored == emitted, f"Of {emitted:,}: {account}")
