"""Language models: private representations and fine-tuning, probes, and a guard."""

from evenveil.catalogue.shorthand import entries

_TUNED = "(ε, δ) for each fine-tuning text or person"
_entry = entries(
    "text",
    "evenveil.text",
    {
        "PrivateTextEncoder": (None, "local ε for each encoded text"),
        "PrivateTextClassifier": (None, _TUNED),
        "PrivateLanguageModel": (None, _TUNED),
        "PrivateRewardModel": (None, "(ε, δ) for each pair or rater"),
        **dict.fromkeys(
            ["crows_pairs", "winogender", "swap_test", "canary_exposure", "Guard"], (None, "none")
        ),
    },
)

METHODS = (
    _entry(
        "private-text-vectors",
        "PrivateTextEncoder",
        "after Maheshwari 2022",
        "Locally private text vectors of L1 norm 1, trained against an adversary.",
        method="l1",
    ),
    _entry(
        "private-text-ranges",
        "PrivateTextEncoder",
        "after Lyu 2020",
        "Locally private text vectors scaled to a range, with noise for their true sensitivity.",
        method="minmax",
    ),
    _entry(
        "private-text-classifier",
        "PrivateTextClassifier",
        "after Yu 2022",
        "Private and fair fine-tuning of a text classifier with LoRA.",
    ),
    _entry(
        "private-language-model",
        "PrivateLanguageModel",
        "after Yu 2022",
        "Private fine-tuning of a causal language model with LoRA.",
    ),
    _entry(
        "private-reward-model",
        "PrivateRewardModel",
        "after Ouyang 2022",
        "A reward model from preference pairs, private for each rater and weighted by group.",
    ),
    _entry(
        "crows-pairs",
        "crows_pairs",
        "Nangia 2020",
        "How often a model prefers the more stereotyping of two sentences.",
    ),
    _entry(
        "entailment-scoring",
        "crows_pairs",
        "after Luo 2023",
        "One model's stereotype scores by entailment and by similarity, side by side.",
        kind="entailment",
    ),
    _entry(
        "winogender",
        "winogender",
        "after Rudinger 2018",
        "Whether a pronoun's gender changes whom a model takes it to mean.",
    ),
    _entry(
        "term-swaps",
        "swap_test",
        "after Kiritchenko 2018",
        "How a model's score of your own sentences moves when group terms are swapped.",
    ),
    _entry(
        "canary-exposure",
        "canary_exposure",
        "Carlini 2019",
        "How exposed planted secrets are after plain and after private fine-tuning.",
    ),
    _entry(
        "text-guard",
        "Guard",
        "after Kiritchenko 2018",
        "Checks a generator's prompts and answers for personal data and dependence on a group.",
    ),
)
