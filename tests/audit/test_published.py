"""Figures that others have published."""

import pytest

import evenveil as ev

PROPUBLICA = [  # threshold, group, TN, FP, FN, TP, false positive %, false negative %, precision
    (5, "African-American", 990, 805, 532, 1369, 44.85, 27.99, 0.63),
    (5, "Caucasian", 1139, 349, 461, 505, 23.45, 47.72, 0.59),
    (8, "African-American", 1511, 284, 1160, 741, 15.82, 61.02, 0.72),
    (8, "Caucasian", 1407, 81, 771, 195, 5.44, 79.81, 0.71),
]


def rounded(rates):
    wrong = (
        round(100 * rates[f"false_{kind}_rate"]["value"], 2) for kind in ("positive", "negative")
    )
    return [*wrong, round(rates["precision"]["value"], 2)]


def test_propublicas_compas_tables(cli, data):
    flags = (
        "--sensitive race --target two_year_recid --score decile_score --threshold 5 --threshold 8"
    )
    result = cli("audit", data / "compas.csv.gz", *flags.split(), "--json").json
    cuts = {cut["threshold"]: cut["attributes"][0]["groups"] for cut in result["thresholds"]}
    for threshold, name, *published in PROPUBLICA:
        (group,) = (group for group in cuts[threshold] if group["group"] == [name])
        assert [
            *(group[c] for c in ("tn", "fp", "fn", "tp")),
            *rounded(group["rates"]),
        ] == published
    groups = result["attributes"][0]["groups"]
    assert [sum(g[c] for g in groups) for c in ("tn", "fp", "fn", "tp")] == [2681, 1282, 1216, 2035]
    assert rounded(result["overall"]) == [32.35, 37.40, 0.61]
    assert round(result["overall"]["accuracy"]["value"], 3) == 0.654  # Dressel and Farid 2018


def test_the_worked_example_of_twenty_applicants():
    tables = {"male": (3, 3, 2, 2), "female": (5, 2, 2, 1)}
    rows = [
        (y, decided, sex)
        for sex, counts in tables.items()
        for (y, decided), count in zip([(1, 1), (1, 0), (0, 1), (0, 0)], counts, strict=True)
        for _ in range(count)
    ]
    y, decided, sex = map(list, zip(*rows, strict=True))
    gaps = ev.audit(y, decided, sensitive_features=sex).to_dict()["attributes"][0]["gaps"]
    expected = {
        "demographic_parity": 1 / 5,
        "equal_opportunity": 3 / 14,
        "equalized_odds": 3 / 14,
        "equalized_odds_sum": 8 / 21,
        "equalized_odds_mean": 4 / 21,
    }
    assert {name: gaps[name]["value"] for name in expected} == pytest.approx(expected)
