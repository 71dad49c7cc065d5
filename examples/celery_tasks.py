"""A Celery task fails once and retries. Its write still belongs to the turn that queued it.

The broker is in memory and the worker is a thread, so that nothing needs to be installed.
"""

from celery import Celery
from celery.contrib.testing.worker import start_worker

import whowrote

app = whowrote.watch(Celery("notes", broker="memory://", backend="cache+memory://"))
app.conf.broker_transport_options = {"polling_interval": 0.01}
notes = whowrote.watch({}, name="notes")


@app.task(bind=True, autoretry_for=[ConnectionError], default_retry_delay=0)
def remember(self, key: str, text: str) -> None:
    notes[key] = text
    if not self.request.retries:
        raise ConnectionError("the search index is down")


with start_worker(app, perform_ping_check=False):
    with whowrote.turn(user="4417") as turn:
        result = remember.delay("diet", "Vegetarian")
    result.get(timeout=60, interval=0.01)

with whowrote.open() as ledger:
    [shown] = ledger.show(turn.id).turns
    [write] = shown.writes
    print(f"The turn is {shown.status}: it wrote {write.key!r} in {write.attempts} attempts.")
