"""docs/protocol.md stays true to the code."""

import json
import re
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from whowrote.evidence import events
from whowrote.evidence.content import Capture
from whowrote.sdk.tickets import parse_ticket

PAGE = (Path(__file__).parents[2] / "docs/protocol.md").read_text()


def names(struct):
    return {field.name for field in msgspec.structs.fields(struct)}


@pytest.mark.parametrize("kind", [k for k in get_args(events.SdkEvent) if k is not events.Unknown])
def test_each_type_is_listed_with_its_fields_and_which_are_optional(kind):
    row = re.search(rf"^\| `{kind.__struct_config__.tag}` \| (`.*?) \|", PAGE, re.MULTILINE)[1]
    own = [
        field
        for field in msgspec.structs.fields(kind)
        if field.name not in names(events.TraceEvent)
    ]
    assert row.split(", ") == [f"`{field.name}`" + "?" * (not field.required) for field in own]


def test_every_other_field_is_named():
    for part in events.TraceEvent, events.Identity, events.Seen, events.Content:
        assert [name for name in names(part) if f"`{name}`" not in PAGE] == []


def test_the_example_digests_and_ticket_are_right():
    vectors = re.findall(r"^\| `(.*)` \| `?(\w*)`? \| `([0-9a-f:]{32,})` \|$", PAGE, re.MULTILINE)
    assert len(vectors) == 3
    for text, key, digest in vectors:
        assert Capture(key)(json.loads(text)) == events.Content(digest, text)
    assert parse_ticket(re.search(r"^ww1-[0-9a-f-]+$", PAGE, re.MULTILINE)[0]) is not None
