"""Fair supervised learning."""

from evenveil.catalogue.method import Method

DEFAULT_METHOD = "private-fair-scorecard"

METHODS = (
    Method(
        DEFAULT_METHOD,
        "supervised",
        "evenveil:PrivateFairClassifier",
        ("Abadi 2016", "Hardt 2016", "Agarwal 2018", "Lou 2013", "Dong 2022"),
        "(epsilon, delta)-DP for a row or a person",
        "after",
        "A scorecard learned by noisy descent, and a fair rule solved from noisy counts.",
        trainable=True,
        kind="private_fair_classifier",
    ),
)
