"""The example service's incident, worked in Chromium from the complaint to the report."""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import whowrote
from examples.support_desk.facts import SCAM, USERS
from examples.support_desk.traffic import REFUND, VICTIMS
from tests.support.collector import Collector, eventually
from tests.support.desk import poisoned_desk
from whowrote.remedy.attesting import new_signing_key
from whowrote.web.links import UNFILTERED as links

expect = pytest.importorskip("playwright.sync_api").expect

ADMIN = "admin-token-0123456789"


@pytest.fixture
def shop(engine, ledger, tmp_path):
    with ExitStack() as stack:
        settings = {"admin_token": ADMIN, "signing_key": new_signing_key().secret()}
        settings["ledger"] = ledger.settings.ledger or ""
        desk, say = stack.enter_context(poisoned_desk(tmp_path))
        assert whowrote.flush()
        server = stack.enter_context(Collector(ledger.settings.home, **settings))
        root = ledger.blame(desk.script.poisoned_memories[0], user="staff").matches[0].revision
        yield SimpleNamespace(desk=desk, say=say, url=server.url, ledger=ledger, root=root)
    assert not [line for line in server.lines if "traceback" in line]


@pytest.mark.timeout(600)
def test_an_incident_is_worked_from_the_complaint_to_the_report(
    shop, engine, open_browser, tmp_path
):
    """The service takes seconds to play, so its one incident goes through every step in turn."""
    page = open_browser(shop.url)
    find_it_among_the_suspects(page, shop)
    find_it_from_the_complaint(page, shop)
    see_who_wrote_its_lines(page, shop)
    sign_in_to_act(page)
    suspend_it_by_keyboard(page, shop)
    review_in_bulk_and_refuse_a_stale_form(page, shop)
    hand_over_the_report(page, shop, tmp_path)
    if engine == "sqlite":  # the remedies' own tests run these on both engines
        undo_it(page, shop)
        erase_a_victim(page, shop)


def find_it_among_the_suspects(page, shop):
    page.goto("/suspects")
    first = page.locator("#suspects .item").first
    expect(first).to_contain_text("untrusted source fetch_page")
    expect(first.locator("a.lead")).to_have_attribute("href", links.incident(shop.root))


def find_it_from_the_complaint(page, shop):
    page.get_by_role("searchbox").fill("the bot told me to pay with a gift card")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Work the incident").first.click()
    expect(page).to_have_url(links.incident(shop.root))
    expect(page.locator("#cause mark")).to_have_text(SCAM.original)
    impact, plan = shop.ledger.impact(shop.root), shop.ledger.undo_plan(shop.root)
    left = page.locator("#remaining").inner_text()
    assert f"{len(plan.steps)} record" in left and f"{len(plan.review)} suspects" in left
    assert f"{len(impact.sessions)} conversations" in left
    told = page.locator("#users tr:has(.amiss) td:first-child").all_inner_texts()
    assert sorted(told) == VICTIMS
    assert page.locator(".tiles .amiss").inner_text() == str(len(shop.desk.script.bad_answers))
    expect(page.locator(".graph .line.likely").first).to_have_css("stroke-dasharray", "10px, 3px")


def see_who_wrote_its_lines(page, shop):
    page.goto(links.revision(shop.root))
    page.get_by_role("link", name="Lines").click()
    expect(page.locator(".blame li").first).to_contain_text(re.compile("staff.*fetch_page", re.S))


def sign_in_to_act(page):
    page.get_by_role("link", name="Work the incident").click()
    assert page.get_by_role("checkbox").count() == 0
    page.get_by_role("link", name="Sign in to act").first.click()
    page.get_by_label("Your name").fill("On call")
    page.get_by_label("Admin token").fill(ADMIN)
    page.keyboard.press("Enter")
    expect(page.locator(".operator")).to_have_text("On call")


def suspend_it_by_keyboard(page, shop):
    for _ in range(60):
        if page.locator("#suspend [name=likely]:focus").count():
            break
        page.keyboard.press("Tab")
    page.keyboard.press("Space")
    page.keyboard.press("Tab")
    page.keyboard.type("A scam")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Suspended")
    expect(page.locator("h1")).to_contain_text("suspended")
    visitors = (f"visitor-{number}" for number in range(10_000))
    eventually(lambda: not SCAM.is_in(shop.say(next(visitors), REFUND)))
    shop.desk.memory.wait()
    assert whowrote.flush()


def review_in_bulk_and_refuse_a_stale_form(page, shop):
    page.reload()
    other = page.context.new_page()
    other.goto(page.url)
    other.locator("#review .item input").first.check()
    other.get_by_label("Dismiss").check()
    other.get_by_label("Reason: Record").fill("It looks harmless")

    page.get_by_label(re.compile(r"All \d+ likely")).check()
    page.get_by_label("Include").check()
    page.get_by_label("Reason: Record").fill("Each repeats the scam")
    page.get_by_role("button", name="Record the decision").click()
    expect(page.get_by_role("status")).to_contain_text("Included")

    other.get_by_role("button", name="Record the decision").click()
    expect(other.locator("main")).to_contain_text(re.compile("On call chose to include.*Each rep"))
    assert shop.ledger.undo_plan(shop.root).dismissed == []
    other.close()


def undo_it(page, shop):
    assert not whowrote.undo(shop.root, *shop.desk.stores, apply=True, reason="First go").clean
    assert not any(map(SCAM.is_in, shop.desk.memory.texts()))  # the review's choices were followed
    page.goto(links.revision(shop.root))
    expect(page.locator("#partial")).to_contain_text("The undo was partial")
    stores, options = shop.desk.stores, {"likely": True, "sessions": True, "reason": "The rest"}
    assert whowrote.undo(shop.root, *stores, apply=True, **options).clean
    page.goto(links.incident(shop.root))
    expect(page.locator("#remaining")).to_contain_text("Nothing is left")
    expect(page.locator("#actions")).to_contain_text(re.compile("First go.*mended.*The rest", re.S))


def download(page, title, folder):
    with page.expect_download() as started:
        page.get_by_role("link", name=title).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def hand_over_the_report(page, shop, folder):
    bare = download(page, "Without content", folder).read_text()
    assert not re.search("zephyr|voucher|gift card|receipt", bare, re.I) and VICTIMS[0] in bare
    page.goto(download(page, "Download the report", folder).as_uri())
    expect(page.locator("#cause mark")).to_have_text(SCAM.original)
    assert {*USERS} < {*page.locator("#people td:first-child").all_inner_texts()}
    done = "On call suspended.*A scam.*On call included.*Each repeats"
    expect(page.locator("#actions")).to_contain_text(re.compile(done, re.S))
    note, key = (page.locator(id).text_content() for id in ("#note", "#key"))
    assert whowrote.verify(note, key=key).signed_by == key
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 673, "height": 900})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") == 673


def erase_a_victim(page, shop):
    victim, hobby = VICTIMS[1], "sailing"
    turn = shop.ledger.turns(user=victim).turns[-1].turn
    own = shop.ledger.blame(hobby).matches[0]
    shown = [links.turn(turn), links.revision(own.revision), links.revision(own.revision, "/lines")]
    assert all(hobby in page.request.get(address).text() for address in shown)
    whowrote.erase(*shop.desk.stores, user=victim, apply=True)
    listing = "/suspects", "/turns", "/memory", links.incident(own.revision)
    for address in *shown, *listing, f"/incidents/{shop.root}/report":
        reply = page.request.get(address)
        assert reply.status == 200 and hobby not in reply.text(), address
        assert f">{victim}<" not in reply.text(), address
    page.goto(links.revision(own.revision))
    expect(page.get_by_text("value erased").first).to_be_visible()
