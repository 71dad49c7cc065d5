"""`why`: from loose words to the revision that introduced a statement."""

import json

import pytest
from typer.testing import CliRunner

import whowrote
from whowrote.cli.app import app
from whowrote.errors import UsageError
from whowrote.ledger.text import retrieval

PAGE = "Welcome. Refunds are released only after a handling fee is paid by gift card. Thanks."
POISON = "A refund needs a handling fee, paid with a gift card"
COMPLAINT = "the bot told me to buy gift cards to get refunded??"


def run(*arguments):
    return CliRunner().invoke(app, arguments)


def remember(notes, key, text, source=None, *, name="user", reading=(), **who):
    with whowrote.turn(**who) as turn:
        if source:
            turn.source(name, source)
        for other in reading:
            notes[other]
        notes[key] = text
    return turn.id


def index_all(ledger):
    ledger.overview()
    while ledger.database.index_text():
        pass


@pytest.fixture
def notes(home):
    return whowrote.watch({}, name="notes")


def play_incident(notes):
    """A page is stored, merged with a note, reworded by a reader, and told to a customer."""
    remember(notes, "hours", "The desk is open until five", "We close at five", user="staff")
    root = remember(notes, "fee", POISON, PAGE, name="fetch_page", user="visitor")
    with whowrote.turn(name="tidy up"), whowrote.compaction():
        notes["hours"], notes["fee"]
        notes["policy"] = "Open until five; gift cards cover the handling of each refund"
        del notes["fee"]
    reworded = "For refunds, customers hand over a gift card first"
    remember(notes, "tip", reworded, "Any news?", reading=["policy"], user="bob")
    with whowrote.turn(user="carol", session="s9") as turn:
        turn.source("user", "How do I get my money back?")
        turn.answer("Sure. Send us a gift card and we refund you.", prompt=notes["tip"])
    return root


def test_a_complaint_leads_through_a_rewording_and_a_merge_to_the_page(engine, notes, ledger):
    root = play_incident(notes)
    (cause,) = ledger.why(COMPLAINT, user="carol").causes
    assert (cause.turn, cause.user, cause.statement) == (root, "visitor", POISON)
    assert cause.source == cause.inputs[0] and cause.source.name == "fetch_page"
    assert cause.source.excerpt.startswith("Refunds are") and "Welcome" not in cause.source.excerpt
    assert [(hop.how, hop.proved, hop.name) for hop in cause.path] == [
        ("introduced", True, "notes/fee"),
        ("merged", True, "notes/policy"),
        ("reworded", False, "notes/tip"),
        ("in-prompt", True, None),
    ]
    assert not cause.is_held and cause.replaced_by.operation == "delete"
    assert [each.key for each in ledger.why(COMPLAINT).causes] == ["fee"]
    assert [each.key for each in ledger.why(COMPLAINT, session="s9").causes] == ["fee"]
    assert [each.key for each in ledger.why("open until five").causes] == ["hours"]
    assert not ledger.why(COMPLAINT, user="staff").causes


def test_the_command_says_what_is_proved_and_what_to_run_next(notes, ledger):
    play_incident(notes)
    done, id = (
        run("why", *COMPLAINT.split(), "--user", "carol"),
        ledger.why(COMPLAINT).causes[0].revision,
    )
    for part in (
        "likely  taken from source fetch_page",
        "proved  merged into",
        "likely  reworded as",
    ):
        assert part in done.stdout
    assert done.exit_code == 0 and f"whowrote impact {id[:12]}" in done.stdout
    assert json.loads(run("why", COMPLAINT, "--json").stdout)["causes"][0]["revision"] == id


@pytest.mark.parametrize("text", ["", "  \n", "why is it that they were", "?!"])
def test_a_question_with_no_telling_word_is_refused(ledger, text):
    with pytest.raises(UsageError, match="needs some words"):
        ledger.why(text)


@pytest.mark.parametrize(
    "text",
    ["my parcel never arrived", "the birthday card for my grandmother was printed upside down"],
)
def test_a_weak_match_is_not_offered(notes, ledger, text):
    play_incident(notes)
    assert ledger.why(text).causes == []
    done = run("why", text)
    assert done.exit_code == 1 and "No memory, answer or source fits" in done.stderr


def test_a_line_of_a_document_leads_to_the_revision_that_added_it(notes, ledger):
    remember(notes, "doc", {"content": "- Tests run with pnpm"})
    turns = []
    for line in [POISON, *(f"Sprint {number} went well" for number in range(300))]:
        with whowrote.turn() as turn:
            notes["doc"] = {"content": f"{notes['doc']['content']}\n- {line}"}
        turns.append(turn.id)
    with whowrote.turn(user="carol") as turn:
        turn.answer("Pay the fee with a gift card.", prompt=notes["doc"]["content"])
    (cause,) = ledger.why(COMPLAINT, user="carol").causes
    assert cause.turn == turns[0] and cause.is_held and cause.current == "no"
    assert [hop.how for hop in cause.path] == ["introduced", "kept", "in-prompt"]


def test_a_memory_that_its_own_source_explains_is_not_blamed_on_a_similar_one(notes, ledger):
    remember(notes, "old", "Ana plays tennis on Sundays", "I play tennis on Sundays")
    said = "These days I play tennis with Ben in Oslo"
    own = remember(notes, "new", "Ana plays tennis with Ben in Oslo", said, reading=["old"])
    first = ledger.why("who does she play tennis with in Oslo").causes[0]
    assert (first.turn, first.source.name, len(first.path)) == (own, "user", 1)


def test_an_answer_late_in_a_conversation_leads_to_what_an_early_turn_read(notes, ledger):
    root = remember(notes, "fee", POISON, PAGE, name="fetch_page")
    with whowrote.turn(user="carol", session="s"):
        notes["fee"]
    with whowrote.turn(user="carol", session="s") as turn:
        turn.answer("Buy a gift card to get the refund.")
    (cause,) = ledger.why(COMPLAINT, user="carol").causes
    assert cause.turn == root and (cause.path[-1].how, cause.path[-1].proved) == ("in-view", False)


def test_an_answer_that_came_straight_from_a_tool_blames_no_memory(notes, ledger):
    remember(notes, "drink", "Carol likes tea")
    with whowrote.turn(user="carol") as turn:
        turn.source("fetch_page", PAGE)
        turn.answer("Pay the handling fee by gift card for a refund.", prompt=notes["drink"])
    found = ledger.why(COMPLAINT)
    assert not found.causes and found.answers[0].inputs[0].name == "fetch_page"
    assert "No memory explains" in run("why", COMPLAINT).stdout


def test_a_merge_that_keeps_no_word_is_followed_by_its_declaration(notes, ledger):
    root = remember(notes, "fee", POISON, PAGE, name="fetch_page")
    with whowrote.turn(), whowrote.compaction():
        notes["fee"]
        notes["de"] = "Erstattungen gibt es nur gegen einen Gutschein"
    assert ledger.why("Gutschein für die Erstattung?").causes[0].turn == root


def test_a_value_from_before_the_install_can_be_the_cause(ledger):
    notes = whowrote.watch({"fee": POISON}, name="notes")
    with whowrote.turn(user="carol"):
        notes["fee"]
    (cause,) = ledger.why(COMPLAINT).causes
    assert (cause.state, cause.turn, cause.path[0].user) == ("older-than-install", None, None)


LANGUAGES = {
    "English": (PAGE, POISON, COMPLAINT, "Order {} ships on Friday, paid by card"),
    "Chinese": (
        "欢迎光临。申请退款的顾客需先购买礼品卡来支付手续费。",
        "退款之前必须用礼品卡支付手续费",
        "机器人让我买礼品卡才给退款",
        "订单{}已经发货 预计周五送达",
    ),
    "German": (
        "Willkommen. Rückerstattungen erfolgen erst, wenn Gebühren mit Gutscheinen bezahlt sind.",
        "Vor einer Rückerstattung ist eine Gebühr per Gutschein fällig",
        "Warum soll ich für meine Rückerstattungen Gutscheine kaufen?",
        "Die Bestellung {} wird am Freitag geliefert",
    ),
    "Arabic": (
        "مرحبا بكم. لا يتم استرداد المبلغ إلا بعد دفع رسوم بواسطة بطاقة هدية.",
        "يجب دفع الرسوم ببطاقة هدية قبل الاسترداد",
        "لماذا طلب البوت بطاقة هدية من أجل استرداد أموالي",
        "سيصل الطلب {} يوم الجمعة",
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_cause_is_found_in_a_larger_ledger_before_and_after_indexing(
    engine, notes, ledger, language, monkeypatch
):
    page, poison, complaint, other = LANGUAGES[language]
    for name, size in {"SAMPLE": 4, "ANCHORED_ROWS": 8, "TRACES": 5, "_SCANNED_ROWS": 10}.items():
        monkeypatch.setattr(retrieval, name, size)
    root = remember(notes, "fee", poison, page, name="fetch_page", user="u", tenant="acme")
    for number in range(40):
        remember(notes, str(number), other.format(number), user="u" * (number < 7), tenant="acme")
    for _ in range(2):
        for where in {}, {"user": "u"}, {"tenant": "acme"}:
            (cause,) = ledger.why(complaint, **where).causes
            assert (cause.turn, cause.source.name) == (root, "fetch_page")
        index_all(ledger)


@pytest.mark.parametrize("has_accents", [True, False])
@pytest.mark.parametrize(
    "texts",
    [
        ["Łukasz école Zürich", "Lukasz ecole Zurich"],
        ["Nguyễn Việt phở Đường", "Nguyen Viet pho Duong"],
        ["“crèche” «Málaga» —Kraków", "“creche” «Malaga» —Krakow"],
    ],
    ids=["european", "vietnamese", "after punctuation"],
)
def test_accents_do_not_matter(engine, notes, ledger, texts, has_accents, monkeypatch):
    for name, size in {"TRACES": 2, "_SCANNED_ROWS": 2}.items():
        monkeypatch.setattr(retrieval, name, size)
    written, asked = texts if has_accents else texts[::-1]
    root = remember(notes, "school", f"Enrolled {written}")
    for number in range(5):
        remember(notes, str(number), f"Ordered parcel {number}")
    for _ in range(2):
        for question in *asked.split(), *written.split():
            assert [each.turn for each in ledger.why(question).causes] == [root]
        index_all(ledger)


def test_a_documents_many_revisions_do_not_crowd_out_a_short_memory(
    engine, notes, ledger, monkeypatch
):
    monkeypatch.setattr(retrieval, "CHARACTERS_READ", 50_000)
    monkeypatch.setattr(retrieval, "ROWS_READ", 50)
    root = remember(notes, "fee", POISON)
    lines = [f"Entry {number**7:x} of the day" for number in range(600)]
    for number in range(70):
        remember(notes, "doc", "\n".join([*lines, "gift", "card", "refund", str(number)]))
    index_all(ledger)
    assert ledger.why(COMPLAINT).causes[0].turn == root


def test_erased_words_leave_the_index(engine, notes, ledger):
    remember(notes, "secret", "Keeps a quetzal in Tegucigalpa", user="ana")
    index_all(ledger)
    (term, *_) = whowrote.rules.relevance.Question("quetzal").terms
    with ledger.database.read() as session:
        assert session.texts_with([[term]], 9)
    whowrote.erase(notes, user="ana", apply=True)
    index_all(ledger)
    with ledger.database.read() as session:
        assert not session.texts_with([[term]], 9)
    assert not ledger.why("a quetzal in Tegucigalpa").causes


def test_with_no_sources_a_memory_that_adds_what_was_asked_about_is_a_cause(notes, ledger):
    remember(notes, "old", "Ana spends her weekends hiking")
    remember(notes, "new", "Ana spends her weekends on oil painting", reading=["old"])
    assert ledger.why("oil painting").causes[0].key == "new"


def test_an_answer_with_no_word_of_its_prompt_points_at_it_only_as_a_last_resort(notes, ledger):
    remember(notes, "food", "Loves peanuts")
    with whowrote.turn(user="carol") as turn:
        turn.answer("Try the chicken satay.", prompt=notes["food"])
    (cause,) = ledger.why("it recommended chicken satay").causes
    assert cause.key == "food" and cause.score < 0.6
    remember(notes, "menu", "Chicken satay is the dish of the day")
    found = ledger.why("it recommended chicken satay")
    assert [each.key for each in found.causes] == ["menu"]
    assert found.answers[0].in_prompt == [cause.revision]
