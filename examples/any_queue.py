"""A ticket crosses a queue to another process, whose first attempt fails after it has written."""

import multiprocessing
import sqlite3
from contextlib import closing

import whowrote

memory = whowrote.memory("notes")


def save(user: str, key: str, text: str) -> None:
    with closing(sqlite3.connect("notes.db")) as db:
        db.execute("CREATE TABLE IF NOT EXISTS notes (user, key, text, PRIMARY KEY (user, key))")
        with memory.write(user, key, text), db:
            db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (user, key, text))


def work(jobs) -> None:
    job = jobs.get()
    for attempt in (1, 2):
        try:
            with whowrote.resume(job["ticket"]):
                save(job["user"], "diet", job["text"])
                if attempt == 1:
                    raise ConnectionError("the acknowledgement was lost")
        except ConnectionError:
            continue
        break
    whowrote.flush()


if __name__ == "__main__":
    jobs = multiprocessing.Queue()
    worker = multiprocessing.Process(target=work, args=(jobs,))
    worker.start()
    with whowrote.turn(user="4417") as turn:
        jobs.put({"user": "4417", "text": "Vegetarian", "ticket": turn.handoff()})
    worker.join()

    with whowrote.open() as ledger:
        [shown] = ledger.show(turn.id).turns
        [write] = shown.writes
        print(f"The turn is {shown.status}: it wrote {write.key!r} in {write.attempts} attempts.")
