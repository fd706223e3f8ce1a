"""Individual, spatial and counterfactual fairness."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenveil as ev
from evenveil import metrics


@pytest.mark.parametrize("distance", ["cityblock", lambda a, b: abs(a - b).sum()])
def test_violations_are_those_found_by_brute_force(distance):
    rng = np.random.default_rng(0)
    X, scores = rng.random((40, 2)), rng.random(40)
    slopes = {
        (i, j): abs(scores[i] - scores[j]) / abs(X[i] - X[j]).sum()
        for i, j in itertools.combinations(range(40), 2)
    }
    broken = [pair for pair, slope in slopes.items() if slope > 2]
    found = metrics.lipschitz_violations(X, scores, distance=distance, constant=2)
    assert (found["pairs"], found["violations"]) == (len(slopes), len(broken))
    assert found["people"] == len(np.unique(broken)) / 40
    assert found["smallest_constant"] == pytest.approx(max(slopes.values()))
    assert all(tuple(pair["rows"]) in broken for pair in found["worst"])


def test_twins_who_are_treated_differently_fit_no_constant():
    X = {"job": ["nurse", "Nurse", "clerk"], "age": [30, 30, 30]}
    found = metrics.lipschitz_violations(X, [1, 0, 1])
    assert (found["violations"], found["smallest_constant"]) == (1, None)


def test_a_smooth_map_passes_and_a_border_does_not():
    places = np.random.default_rng(0).random((300, 2)) * 50
    smooth, border = places[:, 0] / 100, 1.0 * (places[:, 0] > 25)
    assert metrics.spatial_fairness(smooth, locations=places)["lipschitz"]["violations"] == 0
    assert metrics.spatial_fairness(border, locations=places)["lipschitz"]["share"] > 0.4
    rings = np.linalg.norm(places - 25, axis=1) / 100
    assert (
        metrics.spatial_fairness(rings, locations=places, reference=[25, 25])["lipschitz"]["share"]
        == 0
    )


def test_regions_can_be_miscalibrated_while_the_whole_is_not():
    y, regions = [1, 1, 1, 0, 1, 0, 0, 0], ["north"] * 4 + ["south"] * 4
    found = metrics.spatial_fairness([0.5] * 8, regions=regions, y_true=y)["calibration"]
    assert (found["ence"], found["overall_error"]) == (0.25, 0)


@pytest.fixture(scope="module")
def drivers():
    """Kusner's red cars: the group and a hidden trait both cause the colour."""
    rng = np.random.default_rng(0)
    group, trait = rng.integers(2, size=4000), rng.normal(size=4000)
    red = 2 * group + trait
    return {"group": group, "red": red, "premium": 3 * red + rng.normal(size=4000)}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, dict])
def test_an_unaware_model_passes_the_flip_but_not_the_counterfactual(drivers, container):
    X, causes = container(drivers), {"red": ["group"], "premium": ["red"]}

    def unaware(rows):
        return np.asarray(rows["premium"])

    assert metrics.attribute_flip(unaware, X, sensitive="group")["changed"]["value"] == 0
    found = metrics.counterfactual_fairness(unaware, X, sensitive="group", causes=causes)
    moves = {(s["from"], s["to"]): s["mean_change"] for s in found["switches"]}
    assert moves == pytest.approx({("0", "1"): 6, ("1", "0"): -6}, abs=0.2)


def test_a_model_of_the_hidden_trait_is_counterfactually_fair_but_fails_the_flip(drivers):
    X = np.column_stack([drivers["group"], drivers["red"]])

    def fair(rows):
        return rows[:, 1] - 2 * rows[:, 0] > 0

    found = metrics.counterfactual_fairness(fair, X, sensitive=0, causes={1: [0]})
    assert found["changed"]["value"] < 0.04  # the slope is only estimated
    assert metrics.attribute_flip(fair, X, sensitive=0)["changed"]["value"] > 0.4


def test_a_category_changes_no_more_than_it_must():
    rng = np.random.default_rng(0)
    male = rng.random(8000) < 0.5
    job = np.where(rng.random(8000) < np.where(male, 0.7, 0.2), "driver", "nurse")
    X = pd.DataFrame({"sex": np.where(male, "m", "f"), "job": job})
    found = metrics.counterfactual_fairness(
        lambda rows: rows["job"] == "driver", X, sensitive="sex", causes={"job": ["sex"]}
    )
    assert found["changed"]["value"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("causes", "cause"),
    [
        ({"red": ["group", "premium"], "premium": ["red"]}, "cycle"),
        ({"premium": ["red"]}, "causes nothing"),
        ({"rde": ["group"]}, "no column"),
    ],
)
def test_a_graph_that_cannot_be_used_is_refused(drivers, causes, cause):
    with pytest.raises(ev.InputError, match=cause):
        metrics.counterfactual_fairness(len, drivers, sensitive="group", causes=causes)
