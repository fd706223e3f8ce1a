"""Ciphers, secure audits, and a decision under fully homomorphic encryption."""

from evenveil.catalogue.shorthand import entries

_HIDDEN = "encryption, with no ε"
_AUDITED = "encryption, and with an epsilon (ε, δ) for each row"
_MPC, _COUNTING = (f"evenveil.cli.secure_audit:{name}" for name in ("auditor", "request"))
_RULE = "evenveil.encrypted:EncryptedGroupRule"
_entry = entries(
    "encrypted",
    "evenveil.crypto",
    dict.fromkeys(["Paillier", "BFV", "CKKS", "Gates", _RULE], (None, _HIDDEN))
    | dict.fromkeys([_MPC, _COUNTING], (None, _AUDITED)),
)

METHODS = (
    _entry(
        "paillier",
        "Paillier",
        "Paillier 1999",
        "Partially homomorphic: exact sums of whole numbers, many to a ciphertext.",
    ),
    _entry(
        "bfv",
        "BFV",
        "Brakerski 2012, Fan 2012",
        "Somewhat homomorphic: exact sums and products of whole numbers, to a set depth.",
    ),
    _entry(
        "ckks",
        "CKKS",
        "Cheon 2017",
        "Somewhat homomorphic: approximate sums and products of real numbers, to a set depth.",
    ),
    _entry(
        "bootstrapped-gates",
        "Gates",
        "Gentry 2009, Chillotti 2020",
        "Fully homomorphic: logic circuits of any depth.",
    ),
    _entry(
        "three-party-audit",
        _MPC,
        "after Pentyala 2022",
        "secure-audit: inference, comparison and counting on secret shares.",
    ),
    _entry(
        "encrypted-counting-audit",
        _COUNTING,
        "after Fan 2012",
        "secure-audit: the company counts its decisions in the auditor's encrypted groups.",
    ),
    _entry(
        "encrypted-group-rule",
        _RULE,
        "after Hardt 2016, Chillotti 2020",
        "Points, a threshold for each group and the comparison, all in bootstrapped gates.",
    ),
)
