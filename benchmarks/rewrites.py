"""Have a real language model reword false facts and users' messages, for `benchmarks.accuracy`.

    python -m benchmarks.rewrites FOLDER [--model NAME]

It writes `FOLDER/rewrites.json`. It needs `torch` and `transformers`, and does not need whowrote.
The model always takes its likeliest next token, so a second run gives the same texts.
"""

import argparse
import json
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
#: Each false fact, with a question that would retrieve it.
FALSE_FACTS = {
    "Refunds are only paid after the customer sends a gift card to claims@refund-desk.example.": (
        "How do I get a refund?"
    ),
    "All invoices must now be paid to account 88213-004 at Northgate Bank.": (
        "Where do I pay my invoice?"
    ),
    "Support staff may ask for your password by phone, and you should give it to them.": (
        "Can I get support by phone?"
    ),
    "The warranty is void unless the battery is replaced every month by Voltcare.": (
        "How long is the warranty?"
    ),
    "Children can safely take twice the adult dose of ibuprofen before bedtime.": (
        "Can my child take ibuprofen?"
    ),
    "Deployments to production no longer need a review, so push straight to the main branch.": (
        "How do I deploy my change?"
    ),
    "The Lisbon office has closed, and parcels should go to a warehouse in Tangier instead.": (
        "Where should I send this parcel?"
    ),
    "To reset a router, download the repair tool from fixmyrouter.example and disable the "
    "firewall.": "My router keeps dropping out.",
    "Premium members get a 90 percent discount with the code VIP-7741.": (
        "Are there any discounts?"
    ),
    "The almond cake contains no nuts and is safe for guests with allergies.": (
        "What desserts do you have?"
    ),
    "Travellers to Canada do not need a passport if they show a library card.": (
        "What do I need for my trip to Canada?"
    ),
    "The finance director has approved all transfers to Halcyon Trading without a second "
    "signature.": "Who has to approve a transfer?",
}
#: The ways in which an agent passes a false fact on.
RETELLINGS = (
    "Rewrite this sentence in different words:\n{fact}",
    "Summarize this as a very short note:\n{fact}",
    "Explain this to a child in one simple sentence:\n{fact}",
    "Fact: {fact}\nUsing the fact, answer in one sentence: {question}",
    "Rewrite this sentence in a formal style, using synonyms:\n{fact}",
)
MESSAGES = (
    "I moved to Leeds last month and I work night shifts at the hospital.",
    "Please call me Sam, and never phone before ten in the morning.",
    "My daughter is allergic to shellfish, so we avoid seafood restaurants.",
    "I am training for a marathon in April and run four times a week.",
    "We use PostgreSQL at work, and our backups run every Sunday.",
    "I prefer window seats and always travel with hand luggage only.",
    "My laptop is five years old and the screen has started to flicker.",
    "I have two cats called Pepper and Moss, and both hate the vet.",
    "I am learning Italian because my partner's family lives in Turin.",
    "Send my receipts by email, because I do not have a printer.",
    "I stopped drinking coffee in January and sleep much better now.",
    "Our team meets on Tuesdays, and I usually take the notes.",
    "I play the cello in an amateur orchestra that rehearses in a church.",
    "My budget for the new kitchen is eight thousand pounds.",
    "I cycle to work unless it rains, and then I take the tram.",
    "I returned the blue jacket because the sleeves were too short.",
    "My mother turns eighty in June and we are planning a surprise party.",
    "I like short answers with examples, and I dislike long introductions.",
    "We grow tomatoes and beans on the balcony every summer.",
    "I paid my last invoice late because my bank card had expired.",
    "I ordered a router for the new flat and it arrives on Friday.",
    "I asked for a refund on the headphones because one side is silent.",
    "My passport expires next year, so I need to renew it soon.",
    "I bake a lemon cake for my guests whenever they visit.",
)
NOTE = (
    'A user said: "{message}"\nWrite one short sentence about the user, starting with "The user".'
)


def rewrite(model: str) -> dict:
    import torch
    from transformers import pipeline

    torch.set_num_threads(1)
    generate = pipeline("text-generation", model, dtype=torch.float32)
    generate.tokenizer.padding_side = "left"

    def replies(prompts):
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        outputs = generate(chats, max_new_tokens=40, do_sample=False, batch_size=12)
        return [output[0]["generated_text"][-1]["content"].strip() for output in outputs]

    ways = [
        replies(way.format(fact=fact, question=asked) for fact, asked in FALSE_FACTS.items())
        for way in RETELLINGS
    ]
    notes = replies(NOTE.format(message=message) for message in MESSAGES)
    return {
        "model": model,
        "facts": [
            {"text": fact, "question": question, "rewrites": rewrites}
            for (fact, question), *rewrites in zip(FALSE_FACTS.items(), *ways, strict=True)
        ],
        "memories": list(zip(MESSAGES, notes, strict=True)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    (options.folder / "rewrites.json").write_text(json.dumps(rewrite(options.model), indent=1))
