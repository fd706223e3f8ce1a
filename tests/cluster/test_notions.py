"""The notions, against hand calculation and against their definitions written out as loops."""

import itertools
import math

import numpy as np
import pytest

from evenveil._base.errors import InputError
from evenveil.metrics import clustering as notions


def test_a_proportional_clustering_under_both_definitions_of_balance():
    labels, groups = [0] * 4 + [1] * 8, list("abbb" * 3)
    assert notions.cluster_balance(labels, sensitive_features=groups) == 1
    assert notions.cluster_balance(
        labels, sensitive_features=groups, relative=False
    ) == pytest.approx(1 / 3)
    assert notions.max_fairness_cost(labels, sensitive_features=groups) == 0


def test_a_skewed_clustering_by_hand():
    labels, groups = list("xxxxyyyy"), {"sensitive_features": list("aaababbb")}
    assert notions.cluster_balance(labels, **groups) == 0.5
    assert notions.max_fairness_cost(labels, **groups) == 0.5
    assert notions.representation_violation(labels, **groups) == pytest.approx(0.4 * 4 - 1)
    assert notions.representation_violation(labels, **groups, bounds=(0, 0.5)) == 1
    assert notions.cluster_balance([0, 0, 1], sensitive_features=list("aba")) == 0


def test_social_cost_is_the_worst_groups_mean():
    X, groups = [[0], [2], [10], [16]], list("aabb")
    assert notions.social_cost(X, [0, 0, 1, 1], sensitive_features=groups) == 9
    assert (
        notions.social_cost(X, [0, 0, 1, 1], sensitive_features=groups, centers=[[0], [10]]) == 18
    )


@pytest.mark.parametrize("seed", range(4))
def test_individual_notions_match_their_definitions(seed):
    random = np.random.default_rng(seed)
    X, labels = random.normal(size=(9, 2)), np.append(random.integers(2, size=8), 2)
    soft, centres, rows = random.dirichlet([1, 1, 1], 9), random.normal(size=(3, 2)), range(9)

    def mean_distance(i, cluster):
        others = [math.dist(X[i], X[j]) for j in rows if labels[j] == cluster and j != i]
        return np.mean(others) if others else 0

    envious = [
        any(mean_distance(i, labels[i]) > mean_distance(i, c) for c in set(labels)) for i in rows
    ]
    assert notions.average_distance_violations(X, labels) == pytest.approx(np.mean(envious))

    pairs = list(itertools.permutations(rows, 2))
    unlike = [np.abs(soft[i] - soft[j]).sum() / 2 > 0.3 * math.dist(X[i], X[j]) for i, j in pairs]
    assert notions.fuzzy_violations(X, soft, lipschitz=0.3) == pytest.approx(np.mean(unlike))

    served = [min(math.dist(x, centre) for centre in centres) for x in X]
    worst = max(
        min(served[i] / max(math.dist(X[i], site), 1e-300) for i in coalition)
        for coalition in itertools.combinations(rows, 3)
        for site in X
    )
    assert notions.proportionality(X, centres) == pytest.approx(worst)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="label"):
        notions.cluster_balance([0, None], sensitive_features=["a", "b"])
    with pytest.raises(InputError, match="finite"):
        notions.average_distance_violations([[0.0], [np.nan]], [0, 1])
    with pytest.raises(InputError, match="'c'"):
        notions.representation_violation(
            [0, 1], sensitive_features=["a", "b"], bounds={"c": (0, 1)}
        )
