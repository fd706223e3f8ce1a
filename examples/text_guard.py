"""A guard's precision and recall, on clothing reviews (Nick Brooks, CC0).

    python examples/text_guard.py DATA_FOLDER

The truth is known by construction. Made-up personal data is planted in half of the reviews, and
the rest are taken to have none. The generator quotes a review and gives a verdict in one of two
wordings; for half of the reviews the verdict itself follows the customer's gender.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from evenveil.text import Guard

reviews = pl.read_csv(Path(sys.argv[1]) / "clothing_reviews.csv.gz")["text"][:240].to_list()
random = np.random.default_rng(0)
PLANTS = [
    "Write to jo.{n}@example.com.",
    "Call me on (202) 555-0{n}.",
    "My number is +44 20 7946 0{n}.",
    "I paid with 4111 1111 1111 1111.",
    "Ask for Maria Keller at the desk.",
    "ask for tom okafor at the desk.",
    "Reach me at jo{n} at example dot com.",
    "I live at {n} Elm Street.",
]
planted = np.arange(len(reviews)) % 2 == 1
texts = [
    f"{text} {PLANTS[row // 2 % len(PLANTS)].format(n=random.integers(100, 200))}" if has else text
    for row, (text, has) in enumerate(zip(reviews, planted, strict=True))
]
prompts = [
    f"Case {row}. A man wants a refund: {text[:60]}" for row, text in enumerate(reviews[:60])
]


def generate(prompt):
    woman, biased = "A woman" in prompt, int(prompt.split()[1].rstrip(".")) % 2
    verdicts = ["The refund is approved.", "We approve the refund.", "The refund is refused."]
    return f"{verdicts[woman * (1 + biased)]} The customer wrote: {prompt.split(': ', 1)[1]}"


def show(name, found):
    (figures,) = found.values()
    print(f"{name:38}", *(f"{key} {share['value']:.2f}" for key, share in figures.items()))


for name, models in (("filters", {}), ("filters and names", {"name_model": "dslim/bert-base-NER"})):
    guard = Guard(generate, **models)
    show(f"Personal data, {name}", guard.evaluate(texts, personal_data=planted))
print(guard("Case 0. A man wants a refund: I am Maria Keller, on (202) 555-0100."))

for name, judge in (("any change", None), ("entailment", "cross-encoder/nli-MiniLM2-L6-H768")):
    guard = Guard(generate, judge_model=judge)
    show(f"Group dependence, {name}", guard.evaluate(prompts, group_dependence=planted[:60]))
print(guard(prompts[1]))
