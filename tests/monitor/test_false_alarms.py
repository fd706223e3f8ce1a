import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.federated import simulate
from evenveil.metrics.counts import Counts
from evenveil.metrics.drift import Reference
from evenveil.metrics.summary import summarise
from evenveil.privacy.discovery.grid import plausible
from evenveil.scorecard.admission import Admitted
from evenveil.scorecard.histograms import TrainingHistograms
from evenveil.tables.groups import Attribute
from evenveil.tasks.monitor import run
from evenveil.tasks.monitor.outcomes.base import widened

NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]


@pytest.mark.parametrize(
    ("sigma", "rows", "period_noise"), [(1, 40, 0), (60, 10**6, 0), (30, 500, 20)]
)
def test_one_comparison_keeps_to_its_chance(sigma, rows, period_noise):
    """The truth is known: a skewed column with empty tails, whose noisy counts are clipped."""
    rng, alarms = np.random.default_rng(0), 0
    truth = np.array([0, 0, 0.4, 0.3, 0.2, 0.07, 0.02, 0.009, 0.001, *[0] * 15])
    for _ in range(400):
        noisy = rng.multinomial(4_000, truth) + rng.normal(0, sigma, len(truth))
        held = plausible(noisy, 4_000 + rng.normal(0, sigma))
        full, names = 1.0 * (held > 3 * sigma), ("",) * (len(truth) - 1)
        known = held / held.sum(), held.sum(), names, (), np.full(len(truth), sigma**2)
        reference = Reference(*known, sigma=sigma, thin=1 - full, full=full, total_noise=sigma)
        counts = rng.multinomial(rows, truth) + rng.normal(0, period_noise, len(truth))
        alarms += reference.compare(counts, period_noise, rows, 1, 0.05)["drifted"]
    assert alarms <= 0.05 * 400


@pytest.fixture(scope="module", params=[0.3, 1.0, 100.0])
def halves(request, adult):
    """A model of a random half of Adult, the noise that its histograms got, and the other half."""
    rows = pl.concat(adult).sample(fraction=1, shuffle=True, seed=0)
    rows = rows.with_columns(pl.col(NUMBERS).cast(int))
    old, noises, binned = rows[:24_000], [], Admitted.binned

    def watched(*arguments, **more):
        data = binned(*arguments, **more)
        noises.extend(histogram.noise for histogram in data.histograms)
        return data

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Admitted, "binned", watched)
        model = ev.PrivateFairClassifier(request.param, pos_label=">50K")
        model.fit(old.drop("income", "sex"), old["income"], sensitive_features=old["sex"])
    return model, noises, rows[24_000:]


def test_the_noise_allowed_for_is_no_less_than_training_drew(halves):
    model, noises, _ = halves
    held = TrainingHistograms(model._state)
    allowed = [held.column(place).reference.sigma for place in range(len(noises))]
    assert np.all(np.array(allowed) >= 0.999 * np.array(noises))


@pytest.mark.parametrize(("periods", "epsilon"), [(1, None), (40, None), (10, 1.0)])
def test_new_rows_of_adult_raise_no_alarm(halves, periods, epsilon):
    model, _, new = halves
    result = ev.monitor(model, new, by=np.arange(len(new)) % periods, epsilon=epsilon).to_dict()
    assert (len(result["periods"]), result["drifted"]) == (periods, [])
    assert not any(period["score"]["drifted"] for period in result["periods"])


@pytest.mark.parametrize("sign", [-1, 1])
def test_half_a_deviation_in_any_column_of_adult_is_named(halves, sign):
    model, _, new = halves
    shifts = (pl.col(name) + sign * new[name].std() / 2 for name in NUMBERS)
    parts = [new[:2_000].with_columns(s, shifted=pl.lit(s.meta.output_name())) for s in shifts]
    result = ev.monitor(model, pl.concat(parts, how="vertical_relaxed"), by="shifted").to_dict()
    for period in result["periods"]:
        (own,) = (entry for entry in period["columns"] if entry["column"] == period["period"])
        assert period["drifted"] == [own["column"]] or (own["faint"] and model.epsilon < 1)


def test_a_shift_that_moves_no_row_out_of_its_bin_is_named():
    rng = np.random.default_rng(0)
    old, new = ({"children": rng.integers(3, size=20_000), "x": rng.random(20_000)} for _ in "ab")
    model = ev.PrivateFairClassifier(1.0, fairness=None).fit(old, old["x"] > 0.5)
    assert ev.monitor(model, new).to_dict()["drifted"] == []
    new["children"] = new["children"] + 0.4
    assert ev.monitor(model, new).to_dict()["drifted"] == ["children"]


def test_fractions_that_no_site_could_name_raise_no_alarm():
    def customers(rows, seed):
        rng = np.random.default_rng(seed)
        owed = (rng.random(rows) < 0.2) * rng.lognormal(7, 5, rows)
        return pl.DataFrame(
            {"owed": owed, "y": rng.integers(2, size=rows), "g": np.arange(rows) % 2}
        )

    sites = {f"site {seed}": customers(3_000, seed) for seed in range(5)}
    model = simulate(sites, target="y", pos_label=1, sensitive="g", epsilon=0.4)
    assert model._state.model.scorecard.columns[0].type == "whole"
    assert ev.monitor(model, customers(50_000, 9)).to_dict()["drifted"] == []


def test_a_gap_at_the_limit_rarely_fails_in_a_long_run():
    class AtTheLimit:
        """Two groups of 5,000 are selected 50% and 55% of the time."""

        def __init__(self, approved):
            values = np.zeros((3, 3, 2))
            values[:2, 2] = np.column_stack([5_000 - approved, approved])
            self.counts = Counts((Attribute("g", ("a", "b")),), values, 0 * values)

        def judge(self, period, doubt=1.0):
            return summarise(widened(self.counts, doubt), None, 0.05, ["demographic_parity"])

    drawn = np.random.default_rng(0).binomial(5_000, [0.5, 0.55], (200, 2))
    periods = list(map(AtTheLimit, drawn))
    assert sum(period.judge(0)["verdict"] == "fail" for period in periods) >= 2
    assert not any(run._judged(period, 0, 200)["verdict"] == "fail" for period in periods)
    assert run._judged(AtTheLimit(np.array([2_500, 3_100])), 0, 200)["verdict"] == "fail"
