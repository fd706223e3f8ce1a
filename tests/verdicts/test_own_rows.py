"""A model can fit chance in its training rows, so they alone cannot earn it a pass."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

import evenveil as ev
from evenveil.mitigation.postprocessing.scored import _too_plain_to_overfit


def postcodes(seed, rows=12_000):
    """The second group is spread over so many codes that a weight for each fits chance."""
    rng = np.random.default_rng(seed)
    group, x = rng.integers(2, size=rows), rng.normal(size=rows)
    code = np.where(group, 20 + rng.integers(400, size=rows), rng.integers(20, size=rows))
    y = rng.random(rows) < 1 / (1 + np.exp(-np.where(group, 0.2, 1.0) * x))
    codes = [f"c{each}" for each in code]
    return pl.DataFrame({"x": x, "code": codes, "g": group, "y": y.astype(int)})


def opportunity_gap(decided, table):
    rates = [decided[((table["g"] == g) & (table["y"] == 1)).to_numpy()].mean() for g in (0, 1)]
    return abs(rates[0] - rates[1])


def test_a_wide_linear_model_is_scored_out_of_fold_and_earns_no_pass():
    seen, new = postcodes(0), postcodes(1, 60_000)
    wide = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    model = ev.FairThresholds(wide, fairness="equal_opportunity")
    model.fit(seen[["code"]], seen["y"], sensitive_features=seen["g"])
    assert ev.inspect(model).to_dict()["verdict"] == "inconclusive"
    assert opportunity_gap(model.predict(new[["code"]], sensitive_features=new["g"]), new) < 0.08


def test_a_prefit_forest_earns_no_pass_and_a_plain_model_does():
    seen = postcodes(0, 30_000)
    X, y = seen[["x"]].to_numpy(), seen["y"]
    forest = RandomForestClassifier(10, min_samples_leaf=2, random_state=0)
    for base, verdict in ((forest, "inconclusive"), (LogisticRegression(), "pass")):
        model = ev.FairThresholds(base.fit(X, y), prefit=True)
        model.fit(X, y, sensitive_features=seen["g"])
        assert ev.inspect(model).to_dict()["verdict"] == verdict


@pytest.mark.parametrize("method", ["fair-thresholds", "exponentiated-gradient"])
def test_training_without_privacy_earns_no_pass_on_overfitted_rows(cli, method):
    postcodes(0).with_columns(other=pl.col("code").shuffle(0).over("g")).write_csv("seen.csv")
    command = (
        f"train seen.csv --target y --positive 1 --sensitive g --method {method} --no-privacy "
        "--fairness equal-opportunity --json --out model.evenveil"
    )
    result = cli(*command.split()).json
    assert result["verdict"] != "pass"
    assert any("learned from" in reason for reason in result["reasons"])


def test_a_pipeline_step_without_tags_may_overfit():
    class Untagged:
        def fit(self, X, y=None):
            return self

    line = LogisticRegression().fit([[0], [1]], [0, 1])
    assert not _too_plain_to_overfit(Pipeline([("own", Untagged()), ("line", line)]), None)
