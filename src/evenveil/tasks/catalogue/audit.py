"""Audits and attacks."""

from evenveil.tasks.catalogue.method import Method

METHODS = (
    Method(
        "group-audit",
        "audit",
        "evenveil:audit",
        ("Dwork 2012", "Hardt 2016", "Wilson 1927", "Newcombe 1998"),
        "(epsilon, delta)-DP if given an epsilon; otherwise none",
        "after",
        "Demographic parity, equal opportunity and equalized odds, with intervals and verdicts.",
    ),
)
