"""How awkward data is laid out in Chromium: long names, right-to-left text, and a huge graph."""

from itertools import combinations
from types import SimpleNamespace

import pytest

import whowrote
from tests.support.collector import Collector
from tests.web import evidence
from whowrote import runtime
from whowrote.sdk import producer
from whowrote.web.links import UNFILTERED as links

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    whowrote.init(home=(home := tmp_path_factory.mktemp("awkward")), endpoint="", ledger="")
    evidence.write_an_outbreak(1000)
    evidence.write_right_to_left()
    with whowrote.open() as ledger:
        ids = {key: ledger.log(key).revisions[0].revision for key in ("poison", "copy-0")}
    runtime.reset()
    producer.stores.clear()
    with Collector(home) as server:
        yield SimpleNamespace(url=server.url, ids=ids)


def boxes(locator):
    return locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def test_a_graph_of_a_thousand_revisions_counts_them_all_and_keeps_its_cards_apart(
    awkward, open_browser
):
    page = open_browser(awkward.url)
    page.goto(links.revision(awkward.ids["poison"]) + "?reach=3")
    shown = page.locator(".node.derived, .node.likely").count()
    folded = [int(each.split()[1]) for each in page.locator(".node.fold .more").all_inner_texts()]
    assert shown <= 20 and shown + sum(folded) == 1000
    assert page.locator(".node.likely").count() and page.locator(".node.answer").count()
    for a, b in combinations(cards := boxes(page.locator(".node > rect")), 2):
        is_beside = a["right"] < b["left"] or b["right"] < a["left"]
        assert is_beside or a["bottom"] < b["top"] or b["bottom"] < a["top"]
    assert min(card["width"] for card in cards) > 170
    expect(page.locator(".node.fold")).to_have_attribute(
        "href", links.incident(awkward.ids["poison"]) + "?reach=3#spread"
    )


def test_on_a_phone_the_graph_opens_at_its_own_revision(awkward, open_browser):
    page = open_browser(awkward.url, width=375)
    page.goto(links.revision(awkward.ids["copy-0"]))
    page.wait_for_function("() => !document.getAnimations().length")
    (focus,) = boxes(page.locator(".node.focus > rect"))
    assert focus["left"] > 0 and focus["right"] < 375
    page.locator(".canvas").evaluate("canvas => canvas.scrollLeft = 0")
    assert page.locator(".canvas").evaluate("canvas => canvas.scrollLeft") == 0


@pytest.mark.parametrize("width", [1280, 375])
def test_no_column_is_cut_or_off_the_screen(awkward, open_browser, width):
    page = open_browser(awkward.url, width)
    for address in "/turns", "/memory":
        page.goto(address)
        user = page.locator(".who a").first
        assert (
            user.inner_text() == evidence.UUID
            and user.evaluate("a => a.getClientRects().length") == 1
        )
        assert all(0 <= box["left"] < box["right"] <= width for box in boxes(page.locator("td")))


def test_right_to_left_text_keeps_its_order_and_a_query_keeps_its_marks(awkward, open_browser):
    page, (first, second) = open_browser(awkward.url), evidence.HEBREW_HALVES
    query = f"{first}\u200f\t"
    page.goto(links.url("/search", q=f"{query}x"))
    expect(page.get_by_role("searchbox")).to_have_value(f"{query}x")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("searchbox")).to_have_value(f"{query}x")
    places = """(element, halves) => {
        const text = element.firstChild, range = new Range();
        return halves.map(half => {
            range.setStart(text, text.data.indexOf(half));
            range.setEnd(text, text.data.indexOf(half) + half.length);
            return range.getBoundingClientRect().left;
        });
    }"""
    page.goto("/memory")
    in_list = page.locator("a.lead bdi").first.evaluate(places, [first, second])
    page.locator("a.lead").first.click()
    in_value = page.locator("pre.value").evaluate(places, [first, second])
    assert in_list[0] > in_list[1] and in_value[0] > in_value[1]
