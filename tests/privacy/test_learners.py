"""Every private learner on neighbouring tables, and the size of the noise in each of its steps."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import special
from sklearn.base import is_regressor

import evenveil as ev
from evenveil.catalogue import methods_in
from evenveil.models import PrivateEncoder, context
from evenveil.privacy.accountant.base import CHOICE, Accountant
from evenveil.privacy.noise import Noise
from evenveil.tables.schema import Column
from tests.people import FEATURES, applicants
from tests.privacy.oracle import (
    DELTA,
    allowed_mu,
    has_chances,
    has_laplace_scale,
    has_spread,
    weaken_noise,
)
from tests.privacy.replay import replay

METHODS = methods_in("mechanisms", "private learning", "private and fair")

EPSILON = 10.0
NAMED = {method.name: method for method in METHODS}
LEARNERS = [m.name for m in METHODS if m.kind and "for a row or a person" in m.guarantee]
CASES = [(name, DELTA) for name in LEARNERS]
CASES += [(name, 0) for name in LEARNERS if "delta = 0" in NAMED[name].guarantee]
MISFIT = {"income": "400000", "age": "79", "job": "nurse", "sex": "female", "repaid": "no"}
MISFIT |= {"amount": "-1e9", "grade": "low", "id": "new"}
ODD = {"income": "inf", "age": "lots", "job": "abbot", "sex": "agender", "repaid": "maybe"}
ODD |= {"amount": "nan", "grade": "unheard of", "id": "new"}


@pytest.fixture(scope="module")
def table():
    people = applicants(2500)
    return people.with_columns(
        amount=(pl.col("income").log() + pl.col("age") / 50).round(2),
        grade=pl.col("age").cut([35, 55], labels=["low", "mid", "top"]),
        id=pl.int_range(2500) // 2,
    ).cast(pl.String)


def fitted(name, rows, k=None, target=None, **settings):
    defaults = NAMED[name].defaults()
    fixed = {"random_state": 0} if "random_state" in defaults else {}
    model = NAMED[name].make(epsilon=EPSILON, rows_per_person=k or 1, **fixed, **settings)
    y = rows[target or ("amount" if is_regressor(model) else "repaid")]
    person = rows["id"] if k else None
    return model.fit(rows[FEATURES], y, sensitive_features=rows["sex"], person=person)


def privacy_used(name, first, second, folder, k=None, **settings):
    """Return the part of the budget by which the second table really differs from the first."""

    def release(rows):
        ev.save(fitted(name, rows, k, **settings), folder / "model")
        return (folder / "model").read_bytes()

    before, after, looks = replay(release, first, second)
    assert before == after, "the results differ"
    used, reach = 0.0, (k or 1) * (2 if settings.get("protect") == "sensitive" else 1)
    for look in looks:
        whole = EPSILON if look.order == 1 else allowed_mu(EPSILON)
        used += (look.shift / look.scale / whole) ** look.order
        if look.kind == "minimum":
            assert look.shift / look.scale <= look.spend[2] * EPSILON
        else:
            assert look.shift <= reach * look.sensitivity * (1 + 1e-6), look.spend
    return used


def plus(table, row, copies=1):
    return pl.concat([table, pl.DataFrame([row] * copies, schema=table.schema)])


@pytest.mark.parametrize(("name", "delta"), CASES)
def test_one_row_changes_a_learner_only_through_its_mechanisms(table, tmp_path, name, delta):
    assert 0.1 < privacy_used(name, table, plus(table, MISFIT), tmp_path, delta=delta) <= 1
    assert privacy_used(name, table, plus(table, ODD), tmp_path, delta=delta) <= 1


@pytest.mark.parametrize("name", LEARNERS)
def test_so_does_one_person_among_several_classes(table, tmp_path, name):
    delta = 0 if (name, 0) in CASES else DELTA
    several = NAMED[name].trainable and NAMED[name].area == "private learning"
    settings = {"delta": delta, "target": "grade" if several else None}
    assert 0.1 < privacy_used(name, table, plus(table, MISFIT, 5), tmp_path, 2, **settings) <= 1


@pytest.mark.parametrize("name", LEARNERS)
def test_a_tiny_table_is_no_different(table, tmp_path, name):
    schema = ev.Schema((Column("amount", "number", 8, 14),), public=True)
    settings = {"delta": 0 if (name, 0) in CASES else DELTA, "schema": schema}
    assert privacy_used(name, table[:1], plus(table[:1], MISFIT), tmp_path, **settings) <= 1


@pytest.mark.parametrize("fairness", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("name", ["dp-fermi", "functional-fair-regression"])
def test_one_group_changes_the_attribute_forms_only_so(table, tmp_path, name, fairness):
    schema = ev.Schema((Column("sex", "category", categories=("female", "male")),), public=True)
    settings = {"protect": "sensitive", "fairness": fairness, "schema": schema}
    row = MISFIT | {"income": "33000", "age": "50", "job": "driver"}  # near the boundary
    first, second = (plus(table, row | {"sex": sex}) for sex in ("female", "male"))
    assert 0.01 < privacy_used(name, first, second, tmp_path, **settings) <= 1


@pytest.mark.parametrize("cell", [1.0, math.inf])
def test_one_row_changes_a_fit_of_many_0_1_columns_only_so(cell):
    rng = np.random.default_rng(0)
    X = (rng.random((2500, 40)) < 0.1) * 1.0

    def release(rows):
        model = NAMED["objective-perturbation"].make(epsilon=EPSILON, delta=0)
        return model.fit(rows, rows[:, 0] > 0).coef_.tolist()

    first, second, looks = replay(release, X, np.vstack([X, np.full(40, cell)]))
    assert first == second
    measured = [look for look in looks if look.spend[0] == "Centre and scale the rows"]
    assert len(measured) == 3
    assert all(0 < look.shift <= look.sensitivity * (1 + 1e-9) for look in measured)


def test_with_no_delta_a_new_word_does_not_renumber_the_others():
    schema = ev.Schema((Column("x", "number", categories=("none",)),), public=True)
    rows = pl.DataFrame({"x": [*map(str, range(2000)), *["none"] * 500, *["refused"] * 300]})

    def release(rows):
        encoder = PrivateEncoder(EPSILON, delta=0, schema=schema)
        return encoder.fit(rows).get_feature_names_out().tolist()

    first, second, looks = replay(release, rows, plus(rows, {"x": "absent"}))
    assert first == second
    assert first[:2] == ["x", "x=none"]
    assert all(look.shift <= look.sensitivity for look in looks)


def test_the_replay_catches_an_exact_row_count(table, tmp_path, monkeypatch):
    monkeypatch.setattr(context, "count_rows", lambda _, table, usable, *rest: float(usable.sum()))
    with pytest.raises(AssertionError, match="differ"):
        privacy_used("private-naive-bayes", table, plus(table, MISFIT), tmp_path, delta=0)


def samplers(name, delta, table):
    """Fit, and return for each step the sampler that it called and what that should have been."""
    steps, spends, spend = {}, [], Accountant._spend

    def spy(self, step, mechanism, share, sensitivity, *rest):
        whole = EPSILON * share if self.order == 1 else allowed_mu(EPSILON) * math.sqrt(share)
        spends.append(((step, mechanism), sensitivity / whole, self))
        return spend(self, step, mechanism, share, sensitivity, *rest)

    def watch(patch, owner, method):
        draw = getattr(owner, method)

        def watched(self, first, scale, *rest):
            key, wanted, budget = spends[-1]
            steps.setdefault(key, (method, self, (scale, *rest), wanted, budget.order))
            return draw(self, first, scale, *rest)

        patch.setattr(owner, method, watched)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Accountant, "_spend", spy)
        for kind in Accountant.__subclasses__():
            watch(patch, kind, "_noisy_floats")
            watch(patch, kind, "_noisy_integers")
        watch(patch, Noise, "gumbel_max")
        watch(patch, Noise, "spherical")
        fitted(name, table, delta=delta, noise=ev.InsecureSeed(0))
    steps.pop(("Find the labels and groups", CHOICE), None)  # see test_names.py
    return steps


def is_large_enough(method, owner, arguments, wanted, order):
    scale, *rest = arguments
    if method == "gumbel_max":
        picks = [owner.gumbel_max([0, 2.5 * wanted], scale) for _ in range(2500)]
        return has_chances(np.bincount(picks), special.expit([-2.5, 2.5]))
    if method == "spherical":  # a part of this step's ε pays for the Jacobian
        return np.linalg.norm(owner.spherical(10_000, scale)) / 10_000 > 0.97 * wanted
    if method == "_noisy_integers":  # magnified, so that rounding to whole numbers does not matter
        noise = owner._noisy_integers(np.zeros(4000, int), 1000 * scale) / 1000
    else:
        noise = owner._noisy_floats(np.zeros(4000), scale, *rest)
    return (has_laplace_scale if order == 1 else has_spread)(noise, wanted)


@pytest.mark.parametrize(("name", "delta"), CASES)
def test_each_step_has_its_noise_and_30_percent_less_is_caught(table, name, delta, monkeypatch):
    steps = samplers(name, delta, table)
    assert len(steps) >= 3
    assert [key for key, step in steps.items() if not is_large_enough(*step)] == []
    weaken_noise(monkeypatch)
    assert [key for key, step in steps.items() if is_large_enough(*step)] == []
