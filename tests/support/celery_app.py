"""The app that the Celery tests and their worker share. Its store is a real Redis hash."""

import os

import redis
from celery import Celery
from celery.exceptions import Ignore

import whowrote

app = whowrote.watch(Celery("notes"))
app.conf.update(worker_hijack_root_logger=False, result_chord_join_timeout=30)
memory = whowrote.memory("notes")


def store(text):
    client = redis.Redis.from_url(os.environ["CELERY_BROKER_URL"])
    with client, memory.write("", text, text):
        client.hset("notes", text, text)
    return text


@app.task
def remember(text):
    return store(text)


@app.task
def remember_for(text, user):
    whowrote.identify(user=user)
    return store(text)


@app.task(bind=True)
def flaky(self, text, throw=True):
    store(text)
    if self.request.retries < 2:
        self.retry(countdown=0, throw=throw)


@app.task(bind=True, autoretry_for=(ConnectionError,), default_retry_delay=0, max_retries=1)
def doomed(self, text):
    store(text)
    raise ConnectionError


@app.task
def postponed(text):
    raise postponed.retry(countdown=3600)


@app.task
def ignored(text):
    store(text)
    raise Ignore


@app.task(bind=True)
def replaced(self, text):
    raise self.replace(remember.si(f"{text}, first") | remember.si(f"{text}, second"))


@app.task
@whowrote.turn(name="nightly")
def scheduled(text):
    return store(text)
