import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import equalized_odds_difference
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

import evenveil as ev
from evenveil.metrics import fairness_scorer


def test_a_scorer_gives_minus_fairlearns_gap_in_each_fold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.integers(2, size=600), "skill": rng.normal(size=600)})
    y, model = (X.sum(axis=1) + rng.normal(size=600) > 0).astype(int), LogisticRegression()
    expected = [
        -equalized_odds_difference(
            y[test],
            model.fit(X.loc[train], y[train]).predict(X.loc[test]),
            sensitive_features=X["sex"][test],
        )
        for train, test in KFold(3).split(X)
    ]
    named = fairness_scorer("equalized_odds", sensitive="sex")
    assert cross_val_score(model, X, y, scoring=named, cv=KFold(3)) == pytest.approx(expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed, groups = fairness_scorer("equalized_odds"), {"sensitive_features": X["sex"]}
        found = cross_val_score(model, X, y, scoring=routed, cv=KFold(3), params=groups)
    assert found == pytest.approx(expected)
    with pytest.raises(ev.InputError, match="no groups"):
        routed(model, X, y)
