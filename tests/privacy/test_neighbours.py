"""Whole fits and audits on neighbouring tables."""

import math

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.scorecard import admission
from evenveil.tables.schema import Column
from tests.people import applicants
from tests.privacy.oracle import allowed_mu
from tests.privacy.replay import replay

EPSILON = 8.0
FEATURES = ["income", "age", "job", "since"]
USUAL = {"income": "90000", "age": "70", "job": "nurse", "since": "2020-03-04", "sex": "male"}
USUAL |= {"repaid": "no", "decision": "yes", "score": "0.9", "id": "0 new"}
ROWS = {
    "usual": USUAL,
    "one-off": {**USUAL, "job": "abbot", "sex": "agender", "repaid": "maybe", "decision": "later"},
    "extreme": {**USUAL, "income": "1e308", "age": "-inf", "since": "9999-12-31", "score": "inf"},
    "wrong types": {**USUAL, "income": "lots", "age": "1,5", "job": "3", "since": "13/02/2024"},
    "respelled": {**USUAL, "job": " NURSE.", "sex": "MALE", "repaid": "No", "age": "nan"},
    "odd text": {**USUAL, "job": 'a"\0\n\u0130', "income": "9" * 400, "score": "high"},
    "blank": dict.fromkeys(USUAL) | {"id": "0 new"},
}
SCHEMA = ev.Schema(
    (
        Column("income", "whole", 0, 200_000),
        Column("job", "category", categories=("clerk", "driver")),
        Column("sex", "category", categories=("female", "male")),
    ),
    public=True,
)


@pytest.fixture(scope="module")
def table():
    rng, size = np.random.default_rng(1), 6000
    return applicants(size).select(
        pl.all().cast(pl.String),
        since=pl.Series(rng.integers(15_000, 19_000, size)).cast(pl.Date).cast(pl.String),
        decision=pl.Series(rng.choice(["yes", "no"], size)),
        score=pl.Series(rng.random(size).round(2)).cast(pl.String),
        id=pl.Series(rng.integers(3000, size=size)).cast(pl.String),
    )


def fit(folder, k=None, epsilon=EPSILON, **settings):
    def release(rows):
        model = ev.PrivateFairClassifier(epsilon, rows_per_person=k or 1, **settings)
        person = rows["id"] if k else None
        model.fit(rows[FEATURES], rows["repaid"], sensitive_features=rows["sex"], person=person)
        ev.save(model, folder / "model")
        return (folder / "model").read_bytes(), model.classes_.tolist()

    return release


def check(release, table, row, k=None, epsilon=EPSILON):
    """Return the looks, and the part of μ² that the unit used up."""
    unit = pl.DataFrame([row] * (3 * k if k else 1), schema=table.schema)
    first, second, looks = replay(release, table, pl.concat([table, unit]))
    assert first == second, "the results differ"
    for look in looks:
        assert look.shift <= (k or 1) * look.sensitivity * (1 + 1e-9), look.spend
    used = sum((look.shift / look.scale) ** 2 for look in looks) / allowed_mu(epsilon) ** 2
    assert 0 < used <= 1
    return looks, used


@pytest.mark.parametrize("row", ROWS)
def test_one_row_changes_a_fit_only_through_the_mechanisms(table, tmp_path, row):
    check(fit(tmp_path), table, ROWS[row])


@pytest.mark.parametrize("row", ["usual", "one-off"])
@pytest.mark.parametrize(
    "settings",
    [
        {"group_blind": True},
        {"group_blind": True, "fairness": "equalized_odds", "k": 2},
        {"k": 3},
        {"schema": SCHEMA, "fairness": None},
    ],
    ids=["blind", "blind person", "person", "schema"],
)
def test_one_unit_changes_each_kind_of_fit_only_so(table, tmp_path, settings, row):
    check(fit(tmp_path, **settings), table, ROWS[row], settings.get("k"))


@pytest.mark.filterwarnings("ignore::evenveil.EvenveilWarning")
@pytest.mark.parametrize("row", ["usual", "one-off", "extreme"])
@pytest.mark.parametrize(
    ("target", "group", "settings"),
    [
        ("job", "sex", {}),
        ("job", "sex", {"group_blind": True}),
        ("income", "sex", {}),
        ("income", "sex", {"fairness": "equal_means", "group_blind": True}),
        ("repaid", "age", {"select": 0.2, "monotone": {"income": "up"}, "categorical": ["score"]}),
        ("repaid", "sex", {"select": 0.2, "group_blind": True, "max_weight": 60}),
    ],
    ids=["classes", "blind classes", "amounts", "blind amounts", "bands", "weights"],
)
def test_one_row_changes_each_outcome_only_so(table, tmp_path, target, group, settings, row):
    def release(rows):
        kind = ev.PrivateFairRegressor if target == "income" else ev.PrivateFairClassifier
        X = rows.select("income", "age", "job", "score")
        weights = rows["age"] if "max_weight" in settings else None
        model = kind(EPSILON, **settings)
        model.fit(X, rows[target], sensitive_features=rows[group], sample_weight=weights)
        ev.save(model, tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    check(release, table, ROWS[row])


@pytest.mark.parametrize("k", [None, 2])
def test_a_misfit_uses_up_much_of_the_budget_and_meets_every_mechanism(table, tmp_path, k):
    looks, used = check(fit(tmp_path, k, 30), table, USUAL, k, 30)
    assert used > 0.5
    assert {look.kind for look in looks if look.shift} == {"counts", "names", "sum", "choice"}


@pytest.mark.parametrize("rows", [1, 30])
def test_a_first_label_does_not_decide_whether_a_fit_succeeds(table, tmp_path, rows):
    unlabelled = table[:rows].with_columns(repaid=pl.lit(None, pl.String))
    check(fit(tmp_path), unlabelled, USUAL)


@pytest.mark.parametrize("number", [math.nan, math.inf, -1e308, 5e-324, 0.5, None])
def test_one_number_changes_a_typed_table_only_through_the_mechanisms(table, tmp_path, number):
    typed = table.with_columns(
        pl.col("income", "age").cast(pl.Float64),
        pl.col("since").str.to_date(),
        (pl.col("repaid") == "yes").cast(pl.Float64),
        (pl.col("sex") == "male").cast(pl.Float64),
    )
    row = {**USUAL, "since": None} | dict.fromkeys(["income", "age", "sex"], number)
    check(fit(tmp_path), typed, {**row, "repaid": 1.0 if number is None else number})


@pytest.mark.parametrize(
    ("many", "one"),
    [("1.234.567", "a, b"), ("4 jan,2020", "1-2"), ("1,234", "1,5"), ("01/02/2024", "13/02/2024")],
)
def test_one_cell_does_not_change_how_the_others_are_read(table, tmp_path, many, one):
    few = (
        pl.when(pl.int_range(pl.len()) < 20).then(pl.lit(many)).otherwise("job")
    )  # more would stop it
    check(fit(tmp_path), table.with_columns(job=few), {**USUAL, "job": one})


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("row", ["usual", "one-off", "extreme", "odd text", "blank"])
@pytest.mark.parametrize(("column", "threshold"), [("decision", None), ("score", 0.5)])
def test_one_unit_changes_an_audit_only_through_the_mechanisms(table, column, threshold, row, k):
    def release(rows):
        return ev.audit(
            rows["repaid"],
            rows[column],
            sensitive_features=rows["sex", "job"],
            pos_label="yes",
            threshold=threshold,
            epsilon=EPSILON,
            person=rows["id"] if k else None,
            rows_per_person=k or 1,
        ).to_dict()

    check(release, table, ROWS[row], k)


@pytest.mark.parametrize(
    "line",
    [
        b'1,30,"clerk,2020-01-01,male,yes\n',
        b"1,30,\xff\xfe\0,2020-01-01,male,yes\n",
        b"1,30,clerk, junior,2020-01-01,male,yes\n",
        b"1,30\n",
    ],
    ids=["stray quote", "not UTF-8", "too long", "too short"],
)
def test_one_line_changes_the_commands_only_through_the_mechanisms(table, tmp_path, cli, line):
    common = ["--target", "repaid", "--positive", "yes", "--sensitive", "sex", "--epsilon", EPSILON]

    def release(content):
        (tmp_path / "rows.csv").write_bytes(content)
        trained = cli("train", "rows.csv", *common, "--out", "model", "--json")
        audited = cli("audit", "rows.csv", *common, "--model", "model", "--json")
        assert trained.status == audited.status == 0
        return trained, audited, (tmp_path / "model").read_bytes()

    content = table[[*FEATURES, "sex", "repaid"]].write_csv().encode()
    first, second, looks = replay(release, content, content + line)
    assert first == second
    assert all(look.shift <= look.sensitivity * (1 + 1e-9) for look in looks)


def test_the_replay_catches_an_exact_row_count(table, tmp_path, monkeypatch):
    monkeypatch.setattr(
        admission, "count_rows", lambda _, table, usable, *rest: float(usable.sum())
    )
    with pytest.raises(AssertionError, match="differ"):
        check(fit(tmp_path), table, USUAL)


def test_the_replay_catches_a_person_who_is_not_capped(table, tmp_path, monkeypatch):
    monkeypatch.setattr(admission.GaussianAccountant, "bound_contributions", lambda _, rows: rows)
    with pytest.raises(AssertionError, match="Count the rows"):
        check(fit(tmp_path, 2), table, USUAL, 2)
