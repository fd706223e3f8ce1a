import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import evenveil as ev
from evenveil.tables.notation import Notation
from evenveil.tasks.monitor.periods import in_time_order
from tests.people import FEATURES, applicants

SAMPLES = Path(__file__).parents[1] / "samples"
MONTHS = ["2026-01", "2026-02", "2026-03", "2026-04"]


@pytest.fixture
def monitor(cli, trained, months):
    def run(*flags, kind="binary", rows=months):
        ev.save(trained(kind)[0], "model")
        rows.write_csv("rows.csv")
        return cli("monitor", "model", "rows.csv", *flags)

    return run


def groups_of(period):
    return {group["group"][0]: group for group in period["attributes"][0]["groups"]}


@pytest.mark.parametrize("private", [[], ["--epsilon", 1]])
@pytest.mark.parametrize("kind", ["binary", "classes", "regression"])
def test_a_shifted_column_is_named_in_its_period_alone(monitor, trained, kind, private):
    flags = ["--by", "month", "--target", trained(kind)[1], "--report", "page.html", *private]
    done = monitor(*flags, "--check", "--json", kind=kind)
    periods = done.json["periods"]
    assert (done.status, done.json["verdict"], done.json["task"]) == (1, "fail", kind)
    assert [period["period"] for period in periods] == MONTHS
    assert [period["drifted"] for period in periods] == [[], [], [], ["age"]]
    assert not any(period["score"]["drifted"] for period in periods[:3])
    assert [p["rows"] for p in periods] == pytest.approx([1_500] * 4, abs=120 * bool(private))
    text, page = monitor(*flags, kind=kind).out, Path("page.html").read_text("utf-8")
    assert page.count("<polyline") >= 8
    for shown in (text, page):
        assert ("Not private" in shown) == (not private)
        assert "Drift in" in shown


def test_exact_figures_are_those_of_predict_and_scikit_learn(trained, months):
    model, _ = trained("binary")
    labels = months["repaid"].set(months["month"] == "2026-04", None)
    periods = ev.monitor(model, months, labels, by="month").to_dict()["periods"]
    rows = months.with_columns(model.decide(months))
    for (month, sex), own in rows.group_by("month", "sex"):
        group = groups_of(periods[MONTHS.index(month)])[sex]
        selected = group["rates"]["selection_rate"]["value"]
        assert (group["count"], selected) == pytest.approx(
            (len(own), (own["decision"] == "yes").mean())
        )
        area = roc_auc_score(own["repaid"] == "yes", own["score"])
        assert group["auc"]["value"] == (None if month == "2026-04" else pytest.approx(area))
        for band in group["reliability"]:
            inside = own.filter(own["score"].is_between(band["from"], band["to"], "left"))
            assert band["positive_rate"]["value"] == pytest.approx(
                (inside["repaid"] == "yes").mean()
            )


@pytest.mark.parametrize("epsilon", [None, 1e4])
def test_errors_of_amounts_are_those_of_predict(trained, months, epsilon):
    model, target = trained("regression")
    (period,) = ev.monitor(model, months, target, epsilon=epsilon).to_dict()["periods"]
    rows = months.with_columns(amount=model.predict(months))
    for (sex,), own in rows.group_by("sex"):
        errors, shown = own["amount"] - own[target], groups_of(period)[sex]["measures"]
        wanted = [own["amount"].mean(), errors.mean(), errors.abs().mean()]
        assert [figure["value"] for figure in shown.values()] == pytest.approx(
            wanted, abs=500 if epsilon else 1e-6
        )  # under privacy the largest errors are clamped


def test_a_group_that_is_newly_treated_worse_fails(monitor, months):
    rows = months[:4_500]
    poorer = (rows["month"] == "2026-03") & (rows["sex"] == "female")
    rows = rows.with_columns(income=rows["income"] // (1 + poorer.cast(int)))
    periods = monitor("--by", "month", "--json", rows=rows).json["periods"]
    assert [period["verdict"] == "fail" for period in periods] == [False, False, True]
    assert periods[2]["score"]["drifted"]


def test_a_group_that_the_model_never_saw_is_compared_or_blocks_a_pass(trained):
    model, rows = trained("binary")[0], applicants(20_000, 3)
    assert ev.monitor(model, rows).verdict == "pass"
    new = rows[:900].with_columns(sex=pl.lit("other"), income=pl.lit(5_000, pl.Int64))
    assert ev.monitor(model, pl.concat([rows, new])).to_dict()["periods"][0]["verdict"] == "fail"
    private = ev.monitor(model, pl.concat([rows, new]), epsilon=8).to_dict()
    assert private["periods"][0]["verdict"] == "inconclusive"


def test_rows_in_no_period_block_a_pass(trained):
    rows = applicants(20_000, 3).with_columns(month=pl.Series(["may"] * 19_000 + [None] * 1_000))
    result = ev.monitor(trained("binary")[0], rows, by="month").to_dict()
    assert (result["periods"][0]["verdict"], result["verdict"]) == ("inconclusive",) * 2
    assert result["reasons"] == ["1,000 rows have no period, and are in no figure."]


def test_a_broken_feed_is_drift_and_no_error(monitor, months):
    rows = months[:1_500].with_columns(job=pl.lit("unheard of"), income=None)
    assert sorted(monitor("--json", rows=rows).json["drifted"]) == ["income", "job"]


@pytest.mark.parametrize(
    ("every", "first", "count"),
    [("week", "2026-W01", 18), ("month", "2026-01", 4), ("quarter", "2026-Q1", 2)],
)
def test_dates_are_cut_into_periods(monitor, months, every, first, count):
    days = pl.Series(np.datetime64("2026-01-01") + np.arange(600) % 120)
    rows = months[:600].with_columns(applied=days.dt.to_string("%d/%m/%Y"))
    periods = monitor("--by", "applied", "--every", every, "--json", rows=rows).json["periods"]
    assert (periods[0]["period"], len(periods)) == (first, count)


@pytest.mark.parametrize(
    "names",
    [
        ["2", "10", "11"],
        ["week 2", "week 10"],
        ["Jan", "feb", "March", "sept"],
        ["Dec 2025", "Jan 2026", "Feb 2026"],
        ["Q4 2025", "Q1 2026"],
        ["12/2025", "01/2026"],
        ["31/12/2025", "13/01/2026"],
    ],
)
def test_periods_come_in_time_order(names):
    assert in_time_order(names[::-1], Notation()) == names


def test_the_column_of_periods_is_not_said_to_drift(monitor, months):
    periods = monitor("--by", "job", "--json", rows=months[:1_500]).json["periods"]
    assert not any(entry["column"] == "job" for period in periods for entry in period["columns"])


def test_users_text_stays_text(monitor, months):
    odd = "<script>[red]x"
    rows = months[:200].with_columns(month=pl.lit(odd), sex=months["sex"][:200] + "<b>")
    assert odd in monitor("--by", "month", "--report", "page.html", rows=rows).out
    page = Path("page.html").read_text("utf-8")
    assert "<script" not in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--by moth", "no column 'moth'"),
        ("--every month", "goes with --by"),
        ("--by month --every decade", "must be one of"),
        ("--rows-per-person 2", "needs the column"),
        ("--report rows.csv", "already used"),
    ],
)
def test_bad_flags_cost_nothing(monitor, flags, said):
    ledger = ev.Ledger("ledger", 3)
    done = monitor(*flags.split(), "--epsilon", 1, "--ledger", "ledger")
    assert (done.status, said in done.err, ledger.spent) == (2, True, (0, 0))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--by id", "more than 1,000 periods"),
        ("--by job --every day", "holds no date"),
        ("--target job", "was not found"),
        ("--ledger ledger", "Give an epsilon"),
    ],
)
def test_what_cannot_be_monitored_is_named(monitor, flags, said):
    done = monitor(*flags.split())
    assert (done.status, said in done.err) == (2, True)


def test_a_model_of_another_method_is_refused(cli, months):
    months[:50].write_csv("rows.csv")
    assert "audit --model" in cli("monitor", SAMPLES / "trained-1.evenveil", "rows.csv").err


@pytest.mark.parametrize("name", ["private_fair_classifier-1", "private_fair_regressor-2"])
def test_stored_models_are_monitored(name, tmp_path):
    path = shutil.copy(SAMPLES / "models" / f"{name}.evenveil", tmp_path)
    names, rows = ev.load(path).feature_names_in_, applicants(3_000, 4)
    assert set(names) <= set(FEATURES)
    assert ev.monitor(path, rows).to_dict()["drifted"] == []
    assert ev.monitor(path, rows.with_columns(rows["age"] + 60)).to_dict()["drifted"] == ["age"]


def test_arrays_give_what_named_columns_do(trained, months):
    model, _ = trained("binary")
    named = ev.monitor(model, months, "repaid", by="month").to_dict()
    apart = {"by": months["month"].to_list(), "sensitive_features": months["sex"].to_numpy()}
    loose = ev.monitor(model, months[FEATURES].to_numpy(), months["repaid"].to_numpy(), **apart)
    assert loose.to_dict()["periods"] == named["periods"]


def test_weights_and_persons_are_used_as_in_training():
    def visits(seed):
        """The old come back, and the rich weigh more."""
        rows = applicants(8_000, seed).with_row_index("id")
        rows = rows.with_columns(weight=np.where(rows["income"] > 30_000, 1.0, 0.3))
        return pl.concat([rows, *[rows.filter(rows["age"] > 60)] * 3])

    old, new = visits(5), visits(6)
    model = ev.PrivateFairClassifier(4.0, pos_label="yes", fairness=None, max_weight=1)
    model.fit(old[FEATURES], old["repaid"], person=old["id"], sample_weight=old["weight"])
    weighted = {"sample_weight": new["weight"]}
    assert ev.monitor(model, new, person="id", **weighted).to_dict()["drifted"] == []
    by_row = ev.monitor(model, new, **weighted)
    assert by_row.to_dict()["drifted"] == ["age"]
    assert "Give --person" in repr(by_row)
    assert "no groups to compare" in by_row.to_html()


def test_a_label_that_training_never_saw_is_no_negative_one(trained, months):
    model, waiting = trained("binary")[0], months["id"] % 5 < 2
    pending, blank = (
        ev.monitor(model, months, months["repaid"].set(waiting, word)).to_dict()["periods"]
        for word in ("pending", None)
    )
    assert pending == blank


def test_a_group_with_no_period_earns_no_pass(trained, months):
    rows = months.filter(pl.col("month") != "2026-04")
    lost = rows.head(40).with_columns(month=None, sex=pl.lit("other"))
    found = ev.monitor(trained("binary")[0], pl.concat([rows, lost]), by="month").to_dict()
    assert found["could_miss"] == 40
    assert all("40 rows have no period" in str(period["reasons"]) for period in found["periods"])


@pytest.mark.parametrize("private", [[], ["--epsilon", 5]])
@pytest.mark.parametrize(("odd", "said"), [(None, "in no figure"), (5.0, "more than the bound")])
def test_weights_that_cannot_be_used_earn_no_pass(cli, private, odd, said):
    rows = applicants(20_000).with_columns(w=1.0)
    rows.write_csv("a.csv")
    flags = "--target repaid --positive yes --sensitive sex --epsilon 3 --weight w --max-weight 1"
    assert cli("train", "a.csv", *flags.split(), "--out", "model").status == 0
    rows.with_columns(w=pl.Series([odd] * 600 + [1.0] * 19_400)).write_csv("b.csv")
    (period,) = cli("monitor", "model", "b.csv", "--json", *private).json["periods"]
    assert (period["verdict"], period["weight_cap"]) == ("inconclusive", 1)
    assert said in str(period["reasons"])
