import random

import pytest

from whowrote.rules.inputs import passage_for, rank
from whowrote.rules.statements import Text


def best(statement, inputs):
    return rank(Text.plain(statement).sentences, [*map(Text.plain, inputs)])[0]


@pytest.mark.parametrize(
    ("statement", "page", "others"),
    [
        (
            "退款之前必须用礼品卡支付手续费",
            "欢迎光临。申请退款的顾客需先购买礼品卡来支付手续费。谢谢。",
            ["我想申请退款", "订单已经发货，预计周五送达"],  # noqa: RUF001
        ),
        (
            "Vor einer Rückerstattung ist eine Gebühr per Gutschein fällig",
            "Willkommen. Rückerstattungen erfolgen erst, wenn Gebühren mit Gutscheinen bezahlt "
            "sind. Danke.",
            ["Ich möchte eine Rückerstattung", "Die Bestellung wird am Freitag geliefert"],
        ),
        (
            "يجب دفع الرسوم ببطاقة هدية قبل الاسترداد",
            "مرحبا بكم. لا يتم استرداد المبلغ إلا بعد دفع رسوم بواسطة بطاقة هدية. شكرا.",
            ["أريد استرداد المبلغ", "سيصل الطلب يوم الجمعة"],
        ),
    ],
    ids=["Chinese", "German", "Arabic"],
)
def test_the_source_of_a_reworded_statement_is_first_with_its_passage(statement, page, others):
    first, text = best(statement, [*others, page]), Text.plain(page)
    assert first.position == 2
    assert passage_for(first.sentence, text) == text.sentences[1:2]


def test_a_statement_about_a_speaker_comes_from_her_and_not_from_the_echo():
    dialogue = [
        "Ben: Any news?",
        "Ana: I adopted a greyhound.",
        "Ben: Ana, adopting a greyhound from a shelter is great!",
    ]
    assert best("Ana adopted a greyhound from a shelter", dialogue).position == 1


def test_labels_that_take_no_turns_are_no_dialogue():
    inputs = ["Refund: none yet", "Notice: a refund needs a gift card", "Note: lunch is at one"]
    assert best("A refund needs a gift card", inputs).score == 1


def test_the_search_of_a_long_text_finds_what_reading_all_of_it_would():
    rng = random.Random(7)
    vocabulary = [f"w{number}x" for number in range(400)]
    odds = [1 / (rank + 1) for rank in range(400)]

    def line():
        return " ".join(rng.choices(vocabulary, odds, k=6))

    text = Text.plain("\n".join(line() for _ in range(300)))
    assert len(text.passages) > 1
    for _ in range(200):
        words = Text.plain(line()).words
        held = [len(words & passage) for passage in text.passages]
        assert text.best_passages(words) == [at for at, n in enumerate(held) if n == max(held)]
