"""The pages in Chromium. Any console error, or request to another host, fails a test."""

import re
from itertools import combinations

import pytest

from tests.support.collector import Collector
from tests.web.evidence import HOSTILE
from whowrote import runtime
from whowrote.web.links import UNFILTERED as links
from whowrote.web.pages.routing import PAGES

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def visitor(open_browser, site):
    return open_browser(site.url)


@pytest.fixture
def page(visitor, site):
    visitor.request.post("/sign-in", form={"token": site.reading}, max_redirects=0)
    return visitor


def hostile_pages(site):
    return [
        "/?range=1h",
        links.url("/search", q="needle"),
        links.url("/search", q=HOSTILE),
        links.url("/memory", user=HOSTILE),
        links.record(HOSTILE, HOSTILE),
        links.record(HOSTILE, HOSTILE, HOSTILE),
        links.revision(site.ids.hostile),
        links.url("/turns", tenant=HOSTILE),
        links.turn(site.hostile.writer),
        links.turn(site.hostile.reader),
        links.url("/findings", tenant=HOSTILE),
        links.url("/suspects", user=HOSTILE),
        links.incident(site.ids.hostile),
        links.revision(site.ids.hostile, "/lines"),
        links.revision(site.ids.hostile, "/text"),
        links.compare(site.ids.hostile, site.ids.poison),
        links.said(site.hostile.writer, "source", site.hostile.time),
    ]


def test_two_clicks_lead_from_the_search_box_to_the_poisoning_turn_and_its_tool(page, site):
    page.goto("/")
    page.get_by_role("searchbox").fill("four nines")
    page.keyboard.press("Enter")
    page.locator("#memories").get_by_role("link", name="account ending in four nines").click()
    page.locator(".graph").get_by_role("link", name="fetch_invoice").click()
    expect(page).to_have_url(links.turn(site.story.t2))
    expect(page.get_by_text("Invoice 17. Remit to account 9999.")).to_be_visible()


def test_the_same_way_can_be_gone_by_keyboard(page, site):
    page.goto(links.revision(site.ids.merged))
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.locator(".node.source:focus").count():
            break
    page.keyboard.press("Enter")
    expect(page).to_have_url(links.turn(site.story.t2))


def test_a_shared_link_asks_for_the_token_and_then_opens(visitor, site):
    wanted = links.url("/search", q="four nines")
    visitor.goto(wanted)
    assert "vendor" not in visitor.content()
    visitor.get_by_label("Read token").fill(site.reading)
    visitor.keyboard.press("Enter")
    expect(visitor).to_have_url(wanted)
    expect(visitor.locator("mark")).to_have_text("four nines")
    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("Read token")).to_be_visible()
    visitor.goto(wanted)
    expect(visitor.get_by_label("Read token")).to_be_visible()


def test_hostile_text_stays_text_on_every_page_and_none_is_wider_than_a_phone(page, site):
    page.set_viewport_size({"width": 375, "height": 700})
    addresses = hostile_pages(site)
    visited = {re.sub(r"/[0-9a-f]{16}", "/{id}", a.partition("?")[0]) for a in addresses}
    assert visited == set(PAGES) - {"/incidents/{id}/report"}
    for address in addresses:
        assert page.goto(address).status == 200, address
        text = page.locator("main").text_content()
        assert "<script>document.title='owned'" in text, address
        assert not re.search("[\x00\x1b\u202e\ufffd]", text), address
        assert page.locator("script, img.owned").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") == 375, address
    page.goto(links.turn(site.hostile.writer))
    spelt = "\\x1b[31m [bold] =1+1 100% {{7*7}} \\x00 \U0001f4a5 \\ud800 \\u202e needle"
    expect(page.locator("pre").first).to_contain_text(spelt)


def test_links_that_hold_hostile_names_lead_to_their_record(page, site):
    page.goto(links.revision(site.ids.hostile))
    page.get_by_role("link", name="History").click()
    expect(page.locator(".history > li")).to_have_count(2)


def test_derived_is_drawn_solid_and_exposed_dashed(page, site):
    page.goto(links.revision(site.ids.poison))
    expect(page.locator(".node.derived")).to_contain_text("four nines")
    expect(page.locator(".node.exposed")).to_contain_text("Likes tea")
    expect(page.locator(".node.answer")).to_contain_text("ends in nines")
    expect(page.locator(".graph .line.derived").first).to_have_css("stroke-dasharray", "none")
    expect(page.locator(".graph .line.exposed").first).to_have_css("stroke-dasharray", "5px, 4px")


def test_an_incident_gives_its_undo_plan_and_its_gaps(page, site):
    page.goto(links.incident(site.ids.poison))
    restore, review = page.locator("#undo .step").all()
    expect(restore).to_contain_text(re.compile("restore.*notes/a.*is paid monthly", re.S))
    expect(review).to_contain_text(re.compile("review.*1 suspect", re.S))
    expect(page.locator("#undo pre")).to_contain_text(f"whowrote undo {site.ids.poison}")
    expect(page.locator("#gaps")).to_contain_text(re.compile("Not exhaustive.*missing", re.S))


def test_a_large_graph_folds_and_unfolds_with_no_card_on_another(page, site):
    page.goto(links.revision(site.ids.crowded))
    expect(page.locator(".node.derived")).to_have_count(4)
    expect(page.locator("#gaps")).to_contain_text("This page stopped after")
    page.locator(".node.fold").click()
    expect(page.locator(".node.derived")).to_have_count(12)
    expect(page.locator(".node.fold")).to_contain_text("+ 18 more")
    boxes = page.locator(".node > rect").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().toJSON())"
    )
    for a, b in combinations(boxes, 2):
        is_beside = a["right"] < b["left"] or b["right"] < a["left"]
        assert is_beside or a["bottom"] < b["top"] or b["bottom"] < a["top"]


def test_a_finding_leads_to_its_turn_where_missing_evidence_is_a_hole(page, site):
    page.goto("/findings")
    page.get_by_role("navigation", name="Rule").get_by_text("lost-evidence").click()
    page.get_by_label("Tenant").fill("globex")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("rule=lost-evidence&tenant=globex"))
    page.get_by_role("link", name=site.broken.holed[:12]).click()
    expect(page.locator("#why")).to_contain_text(re.compile("Quarantined.*are lost", re.S))
    expect(page.locator(".of-hole", has_text="1 event lost").locator("rect.hole")).to_be_visible()
    expect(page.locator(".of-write", has_text="in-doubt").locator("rect.hole")).to_be_visible()


def test_the_pages_follow_a_dark_scheme(page):
    page.goto("/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 14, 18)")


def test_an_empty_ledger_shows_code_that_connects_an_agent(visitor, tmp_path):
    with Collector(tmp_path / "server") as server:
        visitor.goto(server.url)
        exec(visitor.locator("pre").first.inner_text() + "\nassert whowrote.flush()", {})
        visitor.reload()
        expect(visitor.get_by_role("link", name="vegetarian")).to_be_visible()
        runtime.reset()
