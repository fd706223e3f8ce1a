import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import evenveil as ev
from evenveil.privacy.noise import Noise
from evenveil.tables.table import Table
from tests.privacy.oracle import DELTA, allowed_mu, budget, has_chances, has_spread, weaken_noise

SEED = ev.InsecureSeed(0)
UNITS = pytest.mark.parametrize("k", [None, 3], ids=["row", "person"])
ANY_UNIT = st.sampled_from([None, 1, 4])
ANY_FLOAT = st.floats() | st.sampled_from([math.nan, math.inf, -math.inf])


@dataclass
class Dense:
    matrix: np.ndarray

    @property
    def norms(self):
        return np.linalg.norm(self.matrix, axis=1)

    def weighted_sum(self, weights):
        return weights @ self.matrix


def one_unit(data, k, row):
    """Draw a unit's rows. Copies of one row move a result farthest."""
    copies = row.map(lambda drawn: [drawn] * (k or 1))
    return data.draw(copies | st.lists(row, min_size=1, max_size=k or 1))


# Sensitivity: with the same noise on both neighbours, the results differ by the exact shift.


@given(ANY_UNIT, st.data())
def test_a_unit_moves_histograms_within_their_share(k, data):
    base = np.random.default_rng(0).integers(-2, 7, (50, 3))
    unit = one_unit(data, k, st.tuples(*[st.integers(-2, 7)] * 3))

    def release(rows):
        noisy = budget(1, k, SEED).histograms("", 0.3, [(column, 5) for column in rows.T])
        return np.concatenate(noisy.arrays)

    shift = release(np.vstack([base, unit])) - release(base)
    assert shift.sum() == np.sum((np.array(unit) >= 0) & (np.array(unit) < 5))
    assert np.linalg.norm(shift) <= (k or 1) * math.sqrt(3) + 1e-9


@given(ANY_UNIT, st.data())
def test_a_unit_moves_frequent_counts_within_their_share(k, data):
    base = np.tile(np.arange(3), (2, 2000)).T
    unit = one_unit(data, k, st.tuples(*[st.integers(-1, 5)] * 2))

    def release(rows):
        found = budget(1, k, SEED).select_partitions("", 1, 1, list(rows.T), 5).found
        assert [list(column) for column in found] == [[0, 1, 2]] * 2
        return np.array([list(column.values()) for column in found])

    shift = release(np.vstack([base, unit])) - release(base)
    assert np.linalg.norm(shift) <= (k or 1) * math.sqrt(2) + 1e-9


@given(ANY_UNIT, st.data())
def test_a_unit_moves_a_clipped_sum_by_at_most_the_clip(k, data):
    base = np.random.default_rng(0).normal(size=(50, 3))
    entry = st.floats(-1e100, 1e100)
    unit = one_unit(data, k, st.tuples(ANY_FLOAT, entry, entry))

    def release(rows):
        return budget(1e6, k, SEED).clipped_sum("", 1, Dense(rows[:, 1:]), rows[:, 0], 0.5)

    shift = release(np.vstack([base, unit])) - release(base)
    assert np.linalg.norm(shift) <= 0.5 * (k or 1) + 1e-5


@pytest.mark.parametrize("norm", [0.0, math.nan, math.inf])
def test_a_row_with_no_usable_norm_gets_no_weight(norm):
    class Unmeasured(Dense):
        norms = np.array([norm])

    total = budget(1e9, noise=SEED).clipped_sum("", 1, Unmeasured(np.ones((1, 1))), [1e9], 1.0)
    assert abs(total[0]) < 1e-3


@given(ANY_UNIT, st.data())
def test_a_unit_moves_the_probit_of_any_choice_within_its_share(k, data):
    rng = np.random.default_rng(0)
    base = np.column_stack([rng.normal(size=40), rng.integers(3, size=(40, 3))])
    unit = one_unit(data, k, st.tuples(ANY_FLOAT, *[st.integers(0, 4)] * 3))

    def chances(rows):
        seen = []

        def gumbel_max(_, scores, temperature):
            seen.append(special.softmax(np.array(scores) / temperature))
            return 0

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Noise, "gumbel_max", gumbel_max)
            pairs = dict.fromkeys([(0, 1), (0, 2), (1, 2)], 5.0)
            columns = list(rows[:, 1:].astype(int).T)
            budget(1, k).worst_pairs("", 0.5, columns, pairs, rows[:, 0], 0.6, 1)
        events = (np.arange(1, 15)[:, None] >> np.arange(4)) & 1
        return events @ seen[0]

    shift = stats.norm.ppf(chances(np.vstack([base, unit]))) - stats.norm.ppf(chances(base))
    assert np.abs(shift).max() <= allowed_mu(1) * math.sqrt(0.5)


# Noise: each mechanism's real, secure noise against the scale that dp-accounting asks for.


def histograms_are_noisy_enough(k):
    noisy = budget(1, k).histograms("", 0.25, [(np.zeros(0, int), 1000)] * 4)
    return has_spread(np.concatenate(noisy.arrays), (k or 1) * 2 / (allowed_mu(1) * 0.5))


def frequent_is_noisy_enough(k):
    found = budget(1, k).select_partitions("", 1, 1, [np.repeat(np.arange(1000), 500)] * 4).found
    noise = np.array([count - 500 for column in found for count in column.values()])
    return len(noise) == 4000 and has_spread(noise, (k or 1) * 2 / allowed_mu(1))


def clipped_sum_is_noisy_enough(k):
    noise = budget(1, k).clipped_sum("", 0.25, Dense(np.ones((1, 4000))), np.zeros(1), 0.3)
    return has_spread(noise, (k or 1) * 0.3 / (allowed_mu(1) * 0.5))


def worst_pairs_is_noisy_enough(k):
    spender, picks, clip = budget(1, k), 5000, 0.6
    temperature = (k or 1) * 2 * clip * math.sqrt(math.pi / 8) * math.sqrt(picks) / allowed_mu(1)
    settings = ([np.zeros(1, int)] * 2, {(0, 1): 2.5 * temperature}, np.zeros(1), clip, 1)
    picked = sum(len(spender.worst_pairs("", 1 / picks, *settings)) for _ in range(picks))
    return has_chances(np.array([picked, picks - picked]), special.expit([-2.5, 2.5]))


CHECKS = pytest.mark.parametrize(
    "check",
    [
        histograms_are_noisy_enough,
        frequent_is_noisy_enough,
        clipped_sum_is_noisy_enough,
        worst_pairs_is_noisy_enough,
    ],
)


@UNITS
@CHECKS
def test_noise_has_the_scale_that_the_guarantee_needs(check, k):
    assert check(k)


@CHECKS
def test_noise_30_percent_too_small_is_caught(check, monkeypatch):
    weaken_noise(monkeypatch)
    assert not check(None)


def test_several_picks_split_their_share(monkeypatch):
    heats = []
    monkeypatch.setattr(Noise, "gumbel_max", lambda _, scores, heat: heats.append(heat) or 0)
    pairs = dict.fromkeys([(0, 1), (0, 2), (1, 2)], 0.0)
    picked = budget().worst_pairs("", 1, [np.zeros(1, int)] * 3, pairs, np.zeros(1), 1.0, 3)
    assert picked == list(pairs)
    spent = sum((2 * math.sqrt(math.pi / 8) / heat) ** 2 for heat in heats)
    assert spent == pytest.approx(allowed_mu(1) ** 2, rel=1e-5)


# The threshold for naming a value.


@given(st.floats(-2, 4), ANY_UNIT, st.integers(1, 30), st.integers(1, 50), st.floats(0.01, 1))
def test_the_chance_of_naming_a_units_own_values_is_within_delta(power, k, width, floor, part):
    spender, rows = budget(10**power, k, SEED), k or 1
    named = spender.select_partitions("", 0.1, part, [np.zeros(0, int)] * width, floor)

    def chance(threshold):  # the worst of all ways to deal the unit's rows out over codes
        return max(
            width * (rows // each) * stats.norm.sf((threshold - 0.5 - (floor - 1 + each)) / sigma)
            for each in range(1, rows + 1)
        )

    sigma = named.sigma
    assert chance(named.threshold) <= part * DELTA / 4
    if rows == 1:
        assert chance(named.threshold - 2) > part * DELTA / 4


def test_only_codes_at_both_floor_and_threshold_are_named(monkeypatch):
    def named(noise):
        monkeypatch.setattr(Noise, "rounded_gaussian", lambda _, sigma, size: np.full(size, noise))
        return budget().select_partitions("", 1, 1, [np.repeat([-1, 0, 2, 3], [99, 4, 5, 6])], 5)

    assert list(named(10**6).found[0]) == [2, 3]
    threshold = named(0).threshold
    assert named(threshold - 6).found == [{3: threshold}]


# Spending.


@given(st.integers(1, 300))
def test_equal_shares_fit_and_no_more(parts):
    spender, column = budget(noise=SEED), [(np.zeros(1, int), 1)]
    for _ in range(parts):
        spender.histograms("", 1 / parts, column)
    with pytest.raises(RuntimeError, match="overspend"):
        spender.histograms("", 1e-9, column)


@pytest.mark.parametrize("share", [0, -0.5, 1.01, math.nan])
def test_impossible_shares_are_refused(share):
    with pytest.raises(RuntimeError, match="overspend"):
        budget().histograms("", share, [(np.zeros(1, int), 1)])
    with pytest.raises(RuntimeError, match="overspend"):
        budget().select_partitions("", 0.1, share, [np.zeros(1, int)])


def test_delta_cannot_be_spent_twice():
    spender = budget()
    spender.select_partitions("", 0.1, 0.7, [np.zeros(1, int)])
    with pytest.raises(RuntimeError, match="overspend delta"):
        spender.select_partitions("", 0.1, 0.7, [np.zeros(1, int)])


def test_seeded_noise_has_no_guarantee():
    promise = budget(noise=SEED).guarantee(["a"])
    assert not promise
    assert not hasattr(promise, "epsilon")


# Capping each person's rows.


def admitted(ids, spender):
    table = Table.of([pl.Series("id", ids), pl.Series("row", range(len(ids)), pl.Int64)])
    return spender.bound_contributions(table)["row"].to_list()


@given(st.integers(1, 4), st.lists(st.sampled_from([*"abcdef", None, "?"]), min_size=1))
def test_admit_keeps_up_to_k_rows_of_each_named_person(k, ids):
    kept = admitted(ids, budget(1, k, SEED))
    assert kept == sorted(set(kept))
    held = Counter(name for name in ids if name not in (None, "?"))
    assert Counter(ids[row] for row in kept) == {name: min(n, k) for name, n in held.items()}


@pytest.mark.parametrize(
    ("ids", "people"),
    [
        (["P1", " p1 ", "p1", "7", "7.0"], 2),
        ([2**60, 2**60 + 1, 2**60], 2),
        ([1.0, 1.0, math.nan, math.inf], 2),
    ],
)
def test_admit_knows_a_person_however_the_id_is_written(ids, people):
    assert len(admitted(ids, budget(1, 1))) == people


def test_admit_picks_each_persons_rows_evenly_and_independently():
    people = 6000
    kept = np.array(admitted(np.repeat(np.arange(people), 3), budget(1, 1))) % 3
    assert has_chances(np.bincount(kept[::2] * 3 + kept[1::2], minlength=9), 1 / 9)


def test_without_a_person_every_row_is_admitted():
    assert admitted(["a", "a", None], budget()) == [0, 1, 2]
