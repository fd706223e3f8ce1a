import functools

import pytest

import evenveil as ev
from tests.people import applicants

TARGETS = {"binary": "repaid", "classes": "job", "regression": "income"}


@pytest.fixture(scope="session")
def trained():
    """Return a model of each kind, and its target. All of them read the age."""

    @functools.cache
    def train(kind):
        rows, target, noise = applicants(10_000), TARGETS[kind], ev.InsecureSeed(0)
        made = ev.PrivateFairRegressor if kind == "regression" else ev.PrivateFairClassifier
        model = made(1.0, noise=noise, **({"pos_label": "yes"} if kind == "binary" else {}))
        features = rows.drop(target, "sex", "repaid", strict=False)
        return model.fit(features, rows[target], sensitive_features=rows["sex"]), target

    return train


@pytest.fixture(scope="session")
def months():
    """Four months of 1,500 rows. In the last, everyone is older by half a standard deviation."""
    rows = applicants(6_000, 1).with_row_index("id")
    month = rows["id"] // 1_500 + 1
    older = (month == 4).cast(int) * round(rows["age"].std() / 2)
    return rows.with_columns(month="2026-0" + month.cast(str), age=rows["age"] + older)
