"""The statistics of a study, against SciPy and brute force."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evenveil.studies.design import Claim
from evenveil.studies.limits import always_fair
from evenveil.studies.verdict import interval, judge, overall


def trials(own, base):
    return [{"own": {"x": a}, "base": {"x": b}} for a, b in zip(own, base, strict=True)]


@given(st.integers(0, 10_000), st.integers(3, 20), st.sampled_from([-1.0, 0.0, 0.5]))
def test_a_verdict_is_a_paired_t_test(seed, seeds, bar):
    rng = np.random.default_rng(seed)
    base = rng.normal(0, 10, seeds)
    own = base + rng.normal(rng.normal(), 1, seeds)
    test = stats.ttest_rel(own - bar, base)
    for side, sign in (("above", 1), ("below", -1)):
        judged = judge(Claim("", "x", "own", side, "base", bar), trials(own, base))
        clear = "held" if sign * test.statistic > 0 else "did not hold"
        assert judged["verdict"] == (clear if test.pvalue < 0.05 else "inconclusive")
        ends = [judged["difference"][end] - bar for end in ("low", "high")]
        assert ends == pytest.approx(test.confidence_interval())


def test_no_difference_at_all_does_not_hold():
    claim = Claim("", "x", "own", "above", "base")
    assert judge(claim, trials([1, 2, 3], [1, 2, 3]))["verdict"] == "did not hold"


def test_undefined_seeds_are_left_out_and_counted():
    assert interval([1.0, None, 2.0, 3.0]) == interval([1.0, 2.0, 3.0])
    judged = judge(Claim("", "x", "own", "above", "base"), trials([9, None, 9], [0, 0, 0]))
    assert (judged["verdict"], judged["difference"]["value"]) == ("inconclusive", None)
    assert judged["difference"]["seeds"] == 2


def test_a_finding_is_as_weak_as_its_weakest_claim():
    assert overall(["held", "held"]) == "held"
    assert overall(["inconclusive", "held"]) == "inconclusive"
    assert overall(["held", "did not hold", "inconclusive"]) == "did not hold"


@given(st.lists(st.integers(1, 6), min_size=6, max_size=6))
def test_only_constant_rules_are_fair_on_every_neighbour(cells):
    """Cummings, Gupta, Kimpara and Morgenstern (2019), on one table."""
    positives = np.reshape(cells, (2, 3))

    def fair(rule, table):
        return len({Fraction(int(r @ t), int(t.sum())) for r, t in zip(rule, table, strict=True)})

    tables = [positives, *(positives + np.eye(6, dtype=int).reshape(6, 2, 3))]
    rules, allowed = always_fair(positives)
    assert {tuple(rule.ravel()) for rule in rules} == set(itertools.product((0, 1), repeat=6))
    assert allowed.tolist() == [all(fair(rule, t) == 1 for t in tables) for rule in rules]
    assert sorted(rules[allowed].mean(axis=(1, 2))) == [0, 1]
