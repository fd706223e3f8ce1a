"""Each method narrows its gap on held-out rows of Adult, and says what it protects."""

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score

import evenveil as ev
from evenveil import privacy
from evenveil.mitigation import (
    FairMapping,
    PrivateFairLogisticRegression,
    ResponseThresholds,
    SemiPrivateClassifier,
)
from evenveil.mitigation.private import responses
from tests.people import FEATURES, applicants
from tests.privacy.oracle import has_chances

SEED = ev.InsecureSeed(0)
SEXES = ["female", "male"]
PEOPLE = applicants(3000)


@pytest.fixture(scope="module")
def parts(adult):
    return [(p.drop("income", "sex"), p["income"].str.contains(">"), p["sex"]) for p in adult]


def held_out(model, parts, gap=demographic_parity_difference, **more):
    (X, y, sex), (new, truth, groups) = parts
    model.fit(X, y, sensitive_features=more.pop("answers", sex), **more)
    reads = {"sensitive_features": groups} if isinstance(model, ResponseThresholds) else {}
    decided, truth = model.predict(new, **reads), truth.to_numpy()
    return np.mean(decided == truth), gap(truth, decided, sensitive_features=groups.to_numpy())


@pytest.mark.parametrize(
    ("settings", "least", "widest"),
    [
        ({}, 0.813, 0.02),
        ({"protect": "sensitive"}, 0.813, 0.02),
        ({"method": "functional", "delta": 0}, 0.80, 0.06),
        ({"method": "functional", "delta": 0, "protect": "sensitive"}, 0.81, 0.05),
    ],
    ids=["fermi", "fermi, attribute", "functional", "functional, attribute"],
)
def test_parity_on_adult(parts, settings, least, widest):
    accuracy, gap = held_out(PrivateFairLogisticRegression(1, noise=SEED, **settings), parts)
    assert accuracy >= least
    assert gap <= widest


def test_parity_is_reached_on_a_small_table_whose_best_feature_is_a_proxy():
    model = PrivateFairLogisticRegression(50, noise=SEED)
    model.fit(PEOPLE[FEATURES], PEOPLE["repaid"], sensitive_features=PEOPLE["sex"])
    decided, male = model.predict(PEOPLE) == "yes", (PEOPLE["sex"] == "male").to_numpy()
    assert abs(decided[male].mean() - decided[~male].mean()) < 0.04
    assert 0.1 < decided.mean() < 0.9


def test_with_no_penalty_the_gap_is_wide(parts):
    free = PrivateFairLogisticRegression(1, fairness=None, noise=SEED)
    accuracy, gap = held_out(free, parts)
    assert accuracy > 0.845
    assert gap > 0.14


@pytest.mark.parametrize("method", ["fermi", "functional"])
def test_equalized_odds_between_three_groups(method):
    def gap(fairness):
        train, test = (applicants(20_000, seed) for seed in (0, 1))
        model = PrivateFairLogisticRegression(2, method=method, fairness=fairness, noise=SEED)
        bands = [people["age"].cut([35, 60]).cast(pl.String) for people in (train, test)]
        model.fit(train[FEATURES], train["repaid"], sensitive_features=bands[0].alias("band"))
        decided, truth = model.predict(test) == "yes", (test["repaid"] == "yes").to_numpy()
        return equalized_odds_difference(truth, decided, sensitive_features=bands[1].to_numpy())

    assert gap("equalized_odds") < 0.4 * gap(None)


def test_correcting_the_answers_beats_taking_them_at_face_value(parts):
    told = privacy.randomized_response(
        parts[0][2], categories=["Female", "Male"], epsilon=1, noise=SEED
    ).value
    corrected = ResponseThresholds(epsilon=1, randomized=True)
    accuracy, gap = held_out(corrected, parts, answers=told)
    assert accuracy > 0.82
    assert gap < 0.03
    assert corrected.guarantee_.epsilon == 1
    naive = ResponseThresholds(epsilon=1e6, randomized=True)
    assert held_out(naive, parts, answers=told)[1] > 0.06


def test_a_few_clean_rows_rescue_answers_that_say_almost_nothing(parts):
    small = [tuple(column[:10_000] for column in parts[0]), parts[1]]
    model = SemiPrivateClassifier(epsilon=0.02, categories=["Female", "Male"], noise=SEED)
    accuracy, gap = held_out(model, small, clean=np.arange(10_000) < 500)
    assert accuracy > 0.81
    assert gap < min(0.04, held_out(model, small)[1])


def test_the_guarantee_says_what_is_not_protected(tmp_path):
    X, y, sex = PEOPLE[FEATURES], PEOPLE["repaid"], PEOPLE["sex"]
    for model in [
        PrivateFairLogisticRegression(protect="sensitive"),
        ResponseThresholds(categories=SEXES),
        SemiPrivateClassifier(categories=SEXES),
    ]:
        promise = model.fit(X, y, sensitive_features=sex).guarantee_
        assert (promise.protected, promise.unit) == (("sex",), "row's sensitive value")
        assert "labels included, are not protected at all" in promise.assumptions[0]
    promise = model.fit(X, y, sensitive_features=sex, clean=np.arange(3000) < 40).guarantee_
    assert promise.assumptions[0] == "The 40 rows marked clean have no privacy at all."
    assert not ResponseThresholds().fit(X, y).guarantee_
    model.set_params(ledger=ev.Ledger(tmp_path / "ledger", epsilon=5))
    with pytest.raises(ev.InputError, match="ledger cannot cover"):
        model.fit(X, y, sensitive_features=sex, clean=np.arange(3000) < 40)


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        ResponseThresholds(),
        ResponseThresholds(ev.PrivateFairClassifier(9, noise=SEED)),
        SemiPrivateClassifier(),
    ],
)
def test_nothing_but_the_answers_reaches_the_model(model, by_name, monkeypatch, tmp_path):
    monkeypatch.setattr(responses, "randomized_codes", lambda *a: np.arange(len(a[2])) % 2)
    files = []
    for sex in (PEOPLE["sex"], PEOPLE["sex"].reverse().scatter(0, "agender")):
        X = PEOPLE[FEATURES].with_columns(sex)
        model.set_params(categories=SEXES)
        model.fit(X, PEOPLE["repaid"], sensitive_features="sex" if by_name else sex)
        ev.save(model, tmp_path / "model")
        files.append((tmp_path / "model").read_bytes())
    assert files[0] == files[1]


@pytest.mark.parametrize("listed", [SEXES, None])
def test_answers_lie_as_often_as_their_step_says_and_30_percent_less_is_caught(listed):
    truths = pl.Series("sex", SEXES * 8000)
    terms = privacy.config.PrivacyConfig(2, 0, protected_columns=("sex",))
    given = responses.randomised(truths, listed or (), terms, ev.Schema(public=True))
    epsilon, lies = given.guarantee.steps[-1].epsilon, (given.answers != truths).sum()
    assert (epsilon == 2) == bool(listed)
    assert given.truth == pytest.approx(np.tanh(epsilon / 2), rel=1e-4)
    assert has_chances(np.array([lies, 16_000 - lies]), 1 / (1 + np.exp([epsilon, -epsilon])))
    weaker = 1 / (1 + np.exp(np.array([epsilon, -epsilon]) / 0.7))
    assert not has_chances(np.array([lies, 16_000 - lies]), weaker)


def test_a_model_that_may_have_seen_the_groups_is_refused():
    X, y = PEOPLE[["age"]], PEOPLE["repaid"]
    fitted = LogisticRegression().fit(X, y)
    for model in (
        ResponseThresholds(fitted, prefit=True),
        ResponseThresholds(FrozenEstimator(fitted)),
    ):
        with pytest.raises(ev.InputError, match="may have seen"):
            model.fit(X, y, sensitive_features=PEOPLE["sex"])


@pytest.mark.parametrize("shares", [[0.3, 0.7], [0.1, 0.2, 0.3, 0.4]])
def test_an_audit_of_answers_is_unbiased_and_its_interval_covers_the_gap(shares):
    rng, count, gaps, rates = np.random.default_rng(99), len(shares), [], []
    for seed in range(20):
        groups = rng.choice(count, 20_000, p=shares)
        decided = rng.random(20_000) < np.where(groups == 0, 0.2, 0.5)
        told = privacy.randomized_response(
            groups, categories=range(count), epsilon=1.5, noise=ev.InsecureSeed(seed)
        ).value
        result = ev.audit_responses(None, decided, sensitive_features=told, epsilon=1.5).to_dict()
        (found,) = result["attributes"]
        gaps.append(found["gaps"]["demographic_parity"])
        rates.append([group["rates"]["selection_rate"]["value"] for group in found["groups"]])
    assert np.mean(rates, axis=0) == pytest.approx([0.2] + [0.5] * (count - 1), abs=0.02)
    assert sum(gap["low"] <= 0.3 <= gap["high"] for gap in gaps) >= 19
    assert min(gap["low"] for gap in gaps) > 0.05


def test_the_audits_page_does_not_claim_to_hide_who_took_part():
    told = privacy.randomized_response(PEOPLE["sex"], categories=SEXES, epsilon=1).value
    decided = np.where(PEOPLE["income"] > 30_000, "yes", "no")
    arguments = {"sensitive_features": told, "epsilon": 1, "pos_label": "yes"}
    report = ev.audit_responses(PEOPLE["repaid"], decided, **arguments)
    assert "Only the sensitive value is protected" in report.to_html()
    assert repr(report).startswith("Partly private")
    with pytest.raises(ev.InputError, match="none of"):
        ev.audit_responses(PEOPLE["repaid"], decided, categories=["m", "f"], **arguments)


def test_compare_does_not_pass_off_one_columns_epsilon_as_a_rows(cli):
    PEOPLE.with_columns(pl.col("sex").reverse()).write_csv("people.csv")  # parity is free
    flags = "--target repaid --positive yes --sensitive sex --epsilon 50 --accept-gap 0.2 --jobs 1"
    methods = "--method dp-fermi --method dp-fermi-attribute --repeats 4 --json"
    result = cli("compare", "people.csv", *flags.split(), *methods.split()).json
    (partly,) = (point for point in result["points"] if point["method"] == "dp-fermi-attribute")
    assert "sensitive column only" in partly["notes"][0]
    assert result["recommendation"]["method"] == "dp-fermi"


def test_the_mapping_keeps_the_label_and_hides_the_rest_on_new_rows(parts):
    (X, y, sex), (new, truth, groups) = parts

    def information(price):
        mapping = FairMapping(privacy_strength=price, strength=price, random_state=0)
        mapping.fit(X, y, sensitive_features=sex, private_features=X["race"])
        codes = mapping.transform(new).argmax(axis=1)
        found = [mutual_info_score(codes, c.to_numpy()) for c in (truth, new["race"], groups)]
        assert found == pytest.approx(list(mapping.information_.values()), abs=0.012)
        assert not mapping.guarantee_
        return np.array(found)

    label, race, group = information(5) / information(0)
    assert label > 0.7
    assert max(race, group) < 0.15
