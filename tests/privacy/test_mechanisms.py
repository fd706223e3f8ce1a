"""The public mechanisms and statistics, against their laws."""

import math

import numpy as np
import polars as pl
import pytest
from dp_accounting import gaussian_mechanism
from scipy import special, stats
from sklearn.linear_model import LinearRegression

import evenveil as ev
from evenveil import privacy
from evenveil.privacy.mechanisms.bounded_laplace import bounded_scale
from evenveil.privacy.mechanisms.selection import quantile_of
from tests.privacy.oracle import (
    DELTA,
    allowed_mu,
    has_chances,
    has_laplace_scale,
    has_spread,
    pure_budget,
    weaken_noise,
)
from tests.privacy.replay import replay

SEED = ev.InsecureSeed(0)
AGES = np.random.default_rng(0).normal(45, 12, 5000).round()


def repeated(mechanism, *arguments, times=2500, **settings):
    seeds = map(ev.InsecureSeed, range(times))
    return np.array([mechanism(*arguments, noise=seed, **settings).value for seed in seeds])


def laplace_law():
    noisy = privacy.laplace(np.full(4000, 7.0), sensitivity=3, epsilon=0.5)
    assert (noisy.guarantee.epsilon, noisy.guarantee.delta) == (0.5, 0)
    return has_laplace_scale(noisy.value - 7, 6)


def gaussian_law():
    noisy = privacy.gaussian(np.full(4000, 7.0), sensitivity=3, epsilon=4)
    assert 1 / allowed_mu(4) < 1.02 * gaussian_mechanism.get_sigma_gaussian(4, DELTA)
    return has_spread(noisy.value - 7, 3 / allowed_mu(4))


def bounded_law():
    """Holohan and others give a scale of 1.612 for these settings."""
    drawn = repeated(privacy.bounded_laplace, 0, sensitivity=1, epsilon=1, bounds=(0, 10))
    assert 0 <= drawn.min() <= drawn.max() <= 10
    return stats.kstest(drawn, stats.truncexpon(10 / 1.612, scale=1.612).cdf).pvalue > 1e-4


def exponential_law():
    picked = repeated(privacy.exponential, {"a": 0, "b": 10}, sensitivity=2, epsilon=1)
    return has_chances(np.unique(picked, return_counts=True)[1], special.expit([-2.5, 2.5]))


def count_law():
    return has_laplace_scale(repeated(privacy.count, [1, 2], epsilon=0.01, times=1200) - 2, 100)


LAWS = [laplace_law, gaussian_law, bounded_law, exponential_law, count_law]


@pytest.mark.parametrize("law", LAWS)
def test_noise_follows_its_law_and_30_percent_less_is_caught(law, monkeypatch):
    assert law()
    weaken_noise(monkeypatch)
    assert not law()


@pytest.mark.parametrize(("epsilon", "width"), [(1, 10), (0.1, 3), (4, 1.5), (1, 0.5)])
def test_bounded_laplace_is_private_where_the_usual_scale_is_not(epsilon, width):
    def loss(scale):
        centres = np.linspace(0, width, 301)
        inside = stats.laplace.cdf(width, centres, scale) - stats.laplace.cdf(0, centres, scale)
        logs = -np.abs(centres[:, None] - centres) / scale - np.log(inside)[:, None]
        near = np.abs(centres[:, None] - centres) <= 1 + 1e-9
        return (logs[:, None] - logs).max(axis=2)[near].max()

    assert 0.99 * epsilon < loss(bounded_scale(1, epsilon, width)) <= epsilon + 1e-9
    assert loss(1 / epsilon) > epsilon or width <= 1


@pytest.mark.parametrize(("factor", "passes"), [(1, True), (1 / 0.7, False)])
def test_the_true_answer_is_e_to_the_epsilon_times_as_likely(factor, passes):
    values = ["A"] * 9000 + [None, "other"] * 1500
    told = privacy.randomized_response(values, categories=["a", "b", "c"], epsilon=factor)
    counts = [np.unique(part, return_counts=True)[1] for part in np.split(told.value, [9000])]
    assert has_chances(counts[0], np.array([math.e, 1, 1]) / (math.e + 2)) == passes
    assert has_chances(counts[1], 1 / 3)
    assert "not protected" in told.guarantee.assumptions[0]


def test_the_functional_mechanism_approaches_least_squares():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (5000, 3))
    y = X @ [0.3, -0.2, 0.1] + rng.uniform(-0.1, 0.1, 5000)
    exact = LinearRegression(fit_intercept=False).fit(X, y).coef_
    for epsilon, error in [(1e6, 1e-4), (1, 0.03)]:
        found = privacy.functional_mechanism(X, y, epsilon=epsilon, noise=SEED).value
        assert found == pytest.approx(exact, abs=error)
    weights = privacy.functional_mechanism(X, y > 0, loss="logistic", epsilon=1, noise=SEED).value
    assert np.mean((X @ weights > 0) == (y > 0)) > 0.9


STATISTICS = {
    "count": (privacy.count, {}, 5000),
    "sum": (privacy.sum, {"bounds": (0, 100)}, AGES.clip(0).sum()),
    "mean": (privacy.mean, {"bounds": (0, 100)}, AGES.mean()),
    "mean, no bounds": (privacy.mean, {}, AGES.mean()),
    "variance": (privacy.variance, {"bounds": (0, 100)}, AGES.var()),
    "quantile": (privacy.quantile, {"q": [0.9, 0.5]}, np.quantile(AGES, [0.9, 0.5])),
}


@pytest.mark.parametrize("delta", [0, DELTA])
@pytest.mark.parametrize("name", STATISTICS)
def test_a_statistic_is_near_the_truth(name, delta):
    statistic, settings, truth = STATISTICS[name]
    for epsilon, error in [(1e6, 0.002), (2, 0.06)]:
        found = statistic(AGES, epsilon=epsilon, delta=delta, noise=SEED, **settings).value
        assert found == pytest.approx(truth, rel=error)


@pytest.mark.parametrize("delta", [0, DELTA])
@pytest.mark.parametrize("cell", ["100", "1e308", "-inf", "nan", "old"])
@pytest.mark.parametrize("name", [*STATISTICS, "histogram"])
def test_one_cell_changes_a_statistic_only_through_the_mechanisms(name, cell, delta):
    statistic, settings, _ = STATISTICS.get(name, (privacy.histogram, {}, None))
    column = pl.Series(AGES[:1500]).cast(pl.String)

    def release(values):
        return str(statistic(values, epsilon=5, delta=delta, **settings).value)

    first, second, looks = replay(release, column, pl.concat([column, pl.Series([cell])]))
    assert first == second
    assert all(look.shift <= look.sensitivity * (1 + 1e-9) for look in looks)


def test_histograms_count_categories_and_bins():
    jobs = ["Nurse"] * 3000 + ["clerk"] * 2000 + ["abbot"]
    for delta in (0, DELTA):
        found = privacy.histogram(jobs, epsilon=2, delta=delta, noise=SEED).value
        assert found == pytest.approx({"Nurse": 3000, "clerk": 2000}, abs=20)
    listed = privacy.histogram(jobs, epsilon=1e6, categories=["nurse", "pilot"]).value
    assert listed == {"nurse": 3000, "pilot": 0}
    counts, edges = privacy.histogram(AGES, epsilon=1e6, bins=4, bounds=(20, 60)).value
    assert counts.tolist() == np.histogram(AGES.clip(20, 60), edges)[0].tolist()


def test_a_person_counts_at_most_their_cap():
    people = np.repeat(np.arange(100), 7)
    assert privacy.count(people, epsilon=1e6, person=people, rows_per_person=2).value == 200


def test_a_quantile_reaches_its_swing():
    def release(values):
        return quantile_of(pure_budget(), "", 1, values, 0.5, 10)

    (look,) = replay(release, np.full(10, 0.5), np.append(np.full(10, 0.5), 1.0))[2]
    assert look.shift == pytest.approx(look.sensitivity)


@pytest.mark.parametrize(
    "call",
    [
        lambda **kw: privacy.laplace("many", sensitivity=1, **kw),
        lambda **kw: privacy.laplace(1, sensitivity=0, **kw),
        lambda **kw: privacy.gaussian(1, sensitivity=1, delta=0, **kw),
        lambda **kw: privacy.bounded_laplace(1, sensitivity=1, bounds=(3, 2), **kw),
        lambda **kw: privacy.exponential([], sensitivity=1, **kw),
        lambda **kw: privacy.randomized_response(["a"], categories=["a", "A"], **kw),
        lambda **kw: privacy.quantile(AGES, 50, **kw),
        lambda **kw: privacy.histogram(AGES, bins=[3, 1], **kw),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_spent(call, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5)
    with pytest.raises(ev.InputError):
        call(epsilon=1, ledger=ledger)
    assert ledger.spent == (0, 0)


@pytest.mark.parametrize("cell", ["n.a.", None, math.inf, 10**400])
def test_one_cell_changes_the_functional_mechanism_only_through_its_noise(cell):
    rows = np.random.default_rng(0).uniform(-1, 1, (200, 3)).tolist()

    def release(rows):
        X, y = [row[:2] for row in rows], [row[2] for row in rows]
        return privacy.functional_mechanism(X, y, epsilon=1).value.tolist()

    first, second, (look,) = replay(release, rows, [*rows, [0.5, cell, cell]])
    assert first == second
    assert 0 < look.shift <= look.sensitivity * (1 + 1e-9)
