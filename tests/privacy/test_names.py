"""Naming values with no δ."""

import collections
import math

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.privacy.mechanisms import partition_selection as names
from tests.privacy.oracle import has_chances, pure_budget, weaken_noise


def chance(text, tally, temperature):
    """The exponential mechanism over all byte strings, written out."""

    def prior(string):
        return (7 / 8 / 256) ** len(string) / 8

    total = 1 + sum(prior(s) * (math.exp(n / temperature) - 1) for s, n in tally.items())
    return prior(text) * math.exp(tally.get(text, 0) / temperature) / total


def follows_the_law():
    tally = {b"a": 8, b"no": 12}
    spender = pure_budget(1, noise=ev.InsecureSeed(0))
    picked = collections.Counter(names.spell_each(spender, "", 1, [tally] * 5000))
    texts = [b"a", b"no", b""]  # nobody holds the last
    counts, chances = [picked[t] for t in texts], [chance(t, tally, 1) for t in texts]
    return has_chances(np.array([*counts, 5000 - sum(counts)]), [*chances, 1 - sum(chances)])


def test_strings_are_picked_by_the_exponential_mechanism(monkeypatch):
    assert follows_the_law()
    weaken_noise(monkeypatch)
    assert not follows_the_law()


def test_common_values_are_named_as_most_rows_spell_them():
    column = pl.Series([">50K"] * 3000 + [" >50k."] * 50 + ["größer"] * 2000 + ["Jo Bloggs", None])
    spender = pure_budget(2, noise=ev.InsecureSeed(0))
    (found,) = names.common_values(spender, "", [column], 5000, 0.3)
    assert found == pytest.approx({">50K": 3050, "größer": 2000}, rel=0.05)
    assert spender.left >= 0.7


def test_small_whole_numbers_have_buckets_of_their_own():
    assert len(set(names._buckets([str(n) for n in range(-1, 21)]))) == 22
