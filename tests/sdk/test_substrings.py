import random

import pytest

from whowrote.sdk.substrings import Substrings


@pytest.mark.parametrize("count", [20, 2000])
def test_it_finds_what_a_search_for_each_string_finds(count):
    rng, index = random.Random(count), Substrings()

    def text(length):
        return "".join(rng.choices("abcdé ", k=length))

    parts = [(text(rng.randint(1, 40)), str(number)) for number in range(count)]
    for part, label in parts:
        index.add(part, label)
    for _ in range(30):
        prompt = text(rng.randint(0, 3)).join(part for part, _ in rng.sample(parts, 5))
        assert index.find(prompt) == [(part, label) for part, label in parts if part in prompt]


def test_strings_that_share_a_template_are_not_each_looked_for():
    class Counted(str):
        searches = 0

        def __contains__(self, part):
            self.searches += 1
            return super().__contains__(part)

    index, template = Substrings(), "The invoice with number {} is paid monthly, by wire".format
    for number in range(5000):
        index.add(template(number), str(number))
    prompt = Counted(f"Known: {template(4417)}.")
    assert index.find(prompt) == [(template(4417), "4417")]
    assert prompt.searches < 10
