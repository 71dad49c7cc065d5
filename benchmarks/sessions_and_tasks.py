"""CPU time that the OpenAI Agents and Celery adapters add to a call, in the calling thread."""

import asyncio
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor

from agents import SQLiteSession
from celery import Celery

import whowrote

CALLS, ROUNDS = 300, 7


class Inline(ThreadPoolExecutor):
    """A session's hop to a thread costs more, and varies more, than all that is measured here."""

    def submit(self, function, /, *args):
        done = Future()
        done.set_result(function(*args))
        return done


async def microseconds(call):
    best = float("inf")
    for _ in range(ROUNDS):
        with whowrote.turn():
            await call(-1)
            began = time.thread_time()
            for number in range(CALLS):
                await call(number)
            best = min(best, time.thread_time() - began)
    return best / CALLS * 1e6


def message(number):
    return {"role": "user", "content": f"Message {number} about the vendor's invoice"}


async def costs(watch):
    chat, short = watch(SQLiteSession("chat")), watch(SQLiteSession("short"))
    app = watch(Celery(broker="memory://"))
    with whowrote.turn():
        await short.add_items([message(number) for number in range(5)])

    async def send(number):
        app.send_task("remember", [number], ignore_result=True)

    return {
        "session: add one item": await microseconds(lambda n: chat.add_items([message(n)])),
        "session: read five items": await microseconds(lambda n: short.get_items()),
        "celery: send a task": await microseconds(send),
    }, chat


async def main():
    asyncio.get_running_loop().set_default_executor(Inline())
    plain, chat = await costs(lambda target: target)
    watched, _ = await costs(whowrote.watch)
    extra = await microseconds(lambda n: chat.get_items(8))
    watched["session: add one item"] -= extra
    for name, cost in watched.items():
        print(f"{name:26} +{cost - plain[name]:4.0f} µs")
    print(f"An add also reads the last 8 items, to number the new one: {extra:.0f} µs")


with tempfile.TemporaryDirectory() as home:
    whowrote.init(home=home)
    asyncio.run(main())
    whowrote.runtime.reset()
