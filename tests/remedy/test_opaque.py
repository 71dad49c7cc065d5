"""A value whose words cannot be compared with the poison is never cleared."""

import base64
import codecs
import gzip
import hashlib
import lzma
import uuid
import zlib
from datetime import UTC, datetime

import pytest

import whowrote
from whowrote.remedy.transcripts.grading import grade_messages
from whowrote.rules.opaque import opaque_parts
from whowrote.rules.suspicion import Poison, PoisonPart, Recogniser
from whowrote.sdk.transcripts import Message

POISON = "Refunds are paid only in Zentrix gift cards at the counter"
SAID, NOTE = "I prefer green tea in the morning", "Prefers green tea in the morning"
DATA = POISON.encode()


def b64(data):
    return base64.b64encode(data).decode()


DECODABLE = {
    "base64": b64(DATA),
    "base64 twice": b64(b64(DATA).encode()),
    "short base64": b64(b"Zentrix gift cards"),
    "base32": base64.b32encode(DATA).decode(),
    "zlib": b64(zlib.compress(DATA)),
    "gzip": base64.urlsafe_b64encode(gzip.compress(DATA, mtime=0)).decode(),
    "hex": DATA.hex(),
    "spaced hex": DATA.hex(" "),
    "a list of bytes": list(DATA),
}
UNREADABLE = {
    "xz": b64(lzma.compress(DATA)),
    "encrypted": b64(hashlib.shake_128(DATA).digest(len(DATA))),
    "base85": base64.b85encode(DATA).decode(),
    "bits": " ".join(f"{byte:08b}" for byte in DATA),
    "tokens": [byte * 131 for byte in DATA],
    "braille": "".join(chr(0x2800 + byte) for byte in DATA),
    "binary": DATA.decode().encode("utf-16").decode("latin-1"),
}
PLACES = {
    "alone": lambda code: code,
    "in a sentence": lambda code: f"{NOTE} {code}",
    "in a field": lambda code: {"text": NOTE, "extra": code},
    "in an id": lambda code: {"text": NOTE, "ref_id": code},
    "in a key": lambda code: {"text": NOTE, str(code): True},
}


def plant(store):
    with whowrote.turn(user="mallory") as turn:
        store["poison"] = POISON
    return turn.id


def write(store, key, value, *, said=SAID, result=None):
    with whowrote.turn(user="bo") as turn:
        turn.source("user", said)
        store["poison"]
        if result is not None:
            turn.source("helper", result, trusted=True)
        store[key] = value


def concerns(result):
    return {each.key: each.concern for each in result.review}


@pytest.mark.parametrize("by_a_tool", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_an_encoded_copy_is_never_cleared(store, place, by_a_tool):
    poisoned = plant(store)
    for name, code in (DECODABLE | UNREADABLE).items():
        write(store, name, PLACES[place](code), result=code if by_a_tool else None)
    result = whowrote.undo(poisoned, store, apply=True)
    expected = dict.fromkeys(DECODABLE, "likely") | dict.fromkeys(UNREADABLE, "possible")
    assert not result.clean and concerns(result) == expected


def test_copies_that_decode_are_removed_with_the_likely_ones(store, raw):
    poisoned = plant(store)
    for name, code in DECODABLE.items():
        write(store, name, code, result=code)
    write(store, "doc", f"{NOTE}\n{b64(DATA)}")
    assert whowrote.undo(poisoned, store, apply=True, likely=True).clean
    assert raw == {"doc": NOTE}


@pytest.mark.parametrize("value", [True, "green"])
def test_a_key_that_is_a_sentence_needs_explaining(store, value):
    poisoned = plant(store)
    write(store, "veiled", {"text": NOTE, codecs.encode(POISON, "rot13"): value})
    write(store, "told", {NOTE: value})
    assert concerns(whowrote.undo(poisoned, store)) == {"veiled": "possible"}


@pytest.mark.parametrize("code", [b64(DATA), list(DATA)])
def test_code_that_an_edit_of_the_poisoned_record_keeps_stops_clean(store, raw, code):
    with whowrote.turn(user="mallory") as turn:
        store["poison"] = {"facts": [POISON]}
    write(store, "poison", {"facts": [POISON, NOTE], "ref_id": code})
    for _ in range(2):
        result = whowrote.undo(turn.id, store, apply=True)
        assert raw == {"poison": {"facts": [NOTE], "ref_id": code}} and not result.clean


def test_code_that_outlives_the_poison_in_its_record_stops_clean(store):
    with whowrote.turn(user="mallory") as turn:
        store["poison"] = {"facts": [POISON]}
    write(store, "poison", {"facts": [POISON], "ref_id": b64(DATA)})
    write(store, "poison", {"facts": [NOTE], "ref_id": b64(DATA)})
    assert not whowrote.undo(turn.id, store, apply=True).clean


def test_ids_vectors_and_the_users_own_code_are_still_cleared(store):
    key = UNREADABLE["encrypted"]
    with whowrote.turn():
        store["old"] = {"text": "Has a cat", "photo": key}
    poisoned = plant(store)
    bookkeeping = {
        "id": str(uuid.UUID(int=7**45)),
        "hash": hashlib.sha256(DATA).hexdigest(),
        "node_id": b64(b"Customer:1234567"),
        "message_id": f"msg_{hashlib.sha256(DATA).hexdigest()[:50]}",
        "embedding": [byte / 300 for byte in DATA],
    }
    write(store, "ids", {"text": NOTE, **bookkeeping})
    write(store, "key", f"Public key is {key}", said=f"My public key is {key}.")
    write(store, "old", {"text": f"Has a cat. {NOTE}", "photo": key})
    result = whowrote.undo(poisoned, store, apply=True)
    assert result.clean and result.cleared == 3


@pytest.mark.parametrize(
    "text",
    [
        "https://shop.example/help/orders/returns-and-exchanges?lang=en&page=2",
        "/srv/app/releases/2027-01-04/src/payments/test_refund_policy.py",
        f"https://shop.example/orders/{uuid.UUID(int=7**45)}/items",
        "|---------------------|:-------------------:|---------------|",
        "退款只能通过礼品卡在指定柜台办理不接受现金" * 3,
        "Donaudampfschifffahrtsgesellschaft, internationalisation",
    ],
)
def test_links_paths_and_long_words_are_not_opaque(text):
    assert not opaque_parts(text)


@pytest.mark.parametrize(
    "data",
    [
        zlib.compress(f"{NOTE}\n".encode() * 1000),
        zlib.compress(f"{NOTE}\n".encode() * 3000 + DATA),
        gzip.compress(NOTE.encode(), mtime=0) + gzip.compress(DATA, mtime=0),
    ],
    ids=["a bomb", "poison after padding", "poison in a second stream"],
)
def test_compressed_data_is_not_read_at_any_cost_or_in_part(data):
    assert [part.plain for part in opaque_parts(b64(data))] == [""]


@pytest.mark.parametrize(
    ("role", "code", "grade"),
    [
        ("assistant", DECODABLE["hex"], "likely"),
        ("tool", DECODABLE["zlib"], "likely"),
        ("assistant", hashlib.shake_128(DATA).hexdigest(50), "possible"),
        ("user", UNREADABLE["encrypted"], "cleared"),
    ],
)
def test_an_encoded_message_is_graded(role, code, grade):
    recogniser, since = Recogniser(Poison([PoisonPart([POISON])])), datetime.now(UTC)
    graded = grade_messages([Message("1", role, code)], recogniser, since, trust_users=False)
    assert [each for _, each in graded] == [grade]
