"""Ways round a guarantee that lie outside a mechanism: files, ids, processes and wrappers."""

import multiprocessing
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import evenveil as ev
from evenveil import mitigation, privacy, rl
from evenveil.models import PrivateEncoder, PrivateNaiveBayes
from evenveil.privacy.noise import Noise
from evenveil.tables.frames import plain_column, spell
from evenveil.tables.io.files import open_table
from evenveil.tables.schema import Reading
from tests.people import applicants

PEOPLE = applicants(1000).with_row_index("id").cast({"id": str}).to_pandas()
PEOPLE["id"] = "u" + PEOPLE["id"]
Y = PEOPLE["repaid"]


@pytest.mark.parametrize(
    "rows",
    ["a,1,x,\n" * 5, "13,0;76,4;69,0\n" * 5 + "1,0;2,0;3,0;\n", "0,a,1,x\n" * 5, "a b c d e\n" * 9],
    ids=["trailing comma", "decimal commas", "index", "words"],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_no_row_becomes_the_header_of_a_private_release(tmp_path, rows, separator):
    (tmp_path / "t.csv").write_text(f"\ntown{separator}age{separator}illness\n{rows}")
    declared = ev.Schema(reading=Reading(header_first=True))
    assert open_table(tmp_path / "t.csv", (), declared, private=True).header.names == [
        "town",
        "age",
        "illness",
    ]


@pytest.mark.parametrize("top", ["Tinyville,43,flu", "Tinyville,old,flu", "illness", "Patients,,"])
@pytest.mark.parametrize("command", [["release", "patterns"], ["synthesize", "--out", "s.csv"]])
def test_a_doubtful_first_line_is_refused_unquoted(cli, tmp_path, top, command):
    (tmp_path / "t.csv").write_text(f"{top}\n" + "Smallville,51,flu\n" * 9)
    ran = cli(*command, "t.csv", "--epsilon", 1)
    assert ran.status == 2
    assert "first line" in ran.err
    assert "ville" not in ran.err


def test_a_schema_finds_the_header_under_a_title(tmp_path):
    (tmp_path / "t.csv").write_text("Patients\ntown,age\nSmallville,51\n")
    schema = ev.Schema.from_dict({"public": True, "columns": [{"name": "age"}]})
    assert open_table(tmp_path / "t.csv", (), schema, private=True).header.names == ["town", "age"]


def test_counts_with_three_zero_decimals_are_not_read_as_thousands(cli, tmp_path):
    (tmp_path / "t.csv").write_text("place,n\na,0\nb,5.000\n")
    ran = cli("release", "counts", "t.csv", "--count", "n", "--epsilon", 1, "--out", "o.csv")
    assert (ran.status, "two ways" in ran.err, "5.000" in ran.err) == (2, True, False)


@pytest.mark.parametrize(
    "hold", [list, pl.Series, lambda ids: pl.Series(ids).cast(pl.Decimal(38, 9))]
)
def test_long_decimal_ids_stay_apart(hold):
    ids = hold([Decimal(10**18 + n) for n in range(100)])
    assert privacy.count(range(100), epsilon=1e6, person=ids).value == 100


def test_a_wide_decimal_column_is_spelled_as_its_cells_are():
    cells = [Decimal("1.234"), Decimal("100"), Decimal("-20.50"), Decimal("0"), None]
    assert plain_column(pl.Series(cells)).to_list() == [spell(cell) for cell in cells]


@pytest.mark.real_noise
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_draws_its_own_noise():
    noise, (here, there) = Noise(), multiprocessing.Pipe()
    noise.uniform(1)
    child = multiprocessing.get_context("fork").Process(target=lambda: there.send(noise.uniform(4)))
    child.start()
    assert here.poll(60)
    assert not np.array_equal(here.recv(), noise.uniform(4))
    child.join()


def test_a_missing_context_or_an_odd_state_stops_no_policy():
    bandit = rl.PrivateLinUCB(2, 3, epsilon=1.0)
    bandit.update(0, 1.0, None)
    assert bandit.waiting == 1
    agent = rl.PrivateQLearning(3, 2, horizon=2, epsilon=1.0)
    assert [agent._known(state) for state in (pd.NA, np.array([0, 1]), 2)] == [0, 0, 2]


def test_a_step_that_gives_no_column_still_counts_after_saving(tmp_path):
    columns = make_column_transformer((PrivateEncoder(5.0), ["id"]), (PrivateEncoder(5.0), ["age"]))
    model = make_pipeline(columns, PrivateNaiveBayes(1.0)).fit(PEOPLE, Y)
    ev.save(model, tmp_path / "m")
    loaded = ev.load(tmp_path / "m")
    assert ev.guarantee_of(loaded).epsilon == ev.guarantee_of(model).epsilon == 11
    assert np.array_equal(loaded.predict(PEOPLE), model.predict(PEOPLE))


@pytest.mark.filterwarnings("error")
def test_a_frozen_private_transformer_counts_no_rows_aloud():
    X = PEOPLE[["age", "sex"]].copy()
    frozen = FrozenEstimator(
        mitigation.ImpactRemover(epsilon=50.0).fit(X, sensitive_features="sex")
    )
    X.loc[0, "sex"] = None
    assert len(frozen.transform(X)) == len(X)


def test_steps_whose_output_the_rows_can_reshape_have_no_guarantee():
    public = ev.PublicModel(OneHotEncoder(handle_unknown="ignore").fit(PEOPLE[["job"]]))
    imputer = SimpleImputer(strategy="constant", keep_empty_features=True)
    for step, X, name in (
        (make_column_transformer((public, ["job"])), PEOPLE, "ColumnTransformer"),
        (imputer, PEOPLE[["age"]], "SimpleImputer"),
    ):
        assert ev.guarantee_of(make_pipeline(step, PrivateNaiveBayes()).fit(X, Y)).step == name


@pytest.mark.parametrize(
    "model",
    [
        mitigation.PrivateFairLogisticRegression(protect="sensitive"),
        mitigation.ResponseThresholds(),
    ],
)
def test_a_search_refuses_a_model_that_protects_only_the_groups(model, tmp_path):
    ledger = ev.Ledger(tmp_path / "ledger", epsilon=5)
    with pytest.raises(ev.InputError, match="only the sensitive column"):
        ev.PrivateSearch(model, {}, ledger=ledger).fit(
            PEOPLE[["age"]], Y, sensitive_features=PEOPLE["sex"]
        )
    assert ledger.spent == (0, 0)
