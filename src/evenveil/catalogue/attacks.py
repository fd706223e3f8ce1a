"""Attacks with which owners measure what their models leak."""

from evenveil.catalogue.method import Method

METHODS = (
    Method(
        "membership-inference",
        "attacks",
        "evenveil.attacks:membership_inference",
        ("Chang 2021", "Shokri 2017"),
        "none",
        "after",
        "Guesses who was in the training data, with a loss threshold for each group and label.",
    ),
    Method(
        "equal-protection",
        "attacks",
        "evenveil.attacks:membership_inference",
        ("Ekstrand 2018",),
        "none",
        "after",
        "The gap between groups in how well that attack works.",
    ),
    Method(
        "likelihood-ratio-attack",
        "attacks",
        "evenveil:attack",
        ("Carlini 2022",),
        "none",
        "after",
        "Membership inference with shadow models, scored at low false positive rates.",
    ),
    Method(
        "attribute-inference",
        "attacks",
        "evenveil.attacks:attribute_inference",
        ("Aalmoes 2022",),
        "none",
        "after",
        "Guesses a person's group from a model's score or decision.",
    ),
    Method(
        "canary-audit",
        "attacks",
        "evenveil.attacks:epsilon_lower_bound",
        ("Steinke 2023",),
        "none",
        "reproduces",
        "A lower bound on epsilon from canaries planted in one training run.",
    ),
)
