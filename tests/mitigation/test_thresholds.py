import itertools

import numpy as np
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import evenveil as ev
from evenveil.mitigation import RejectOption
from evenveil.mitigation.postprocessing.scored import bins_of

PEER_NAMES = {
    "demographic_parity": "demographic_parity",
    "equal_opportunity": "true_positive_rate_parity",
    "equalized_odds": "equalized_odds",
}


def scorer(rows):
    return LogisticRegression().fit(rows.X, rows.y)


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("notion", PEER_NAMES)
def test_it_reaches_fairlearns_optimum(sample, notion, groups):
    rows = sample(12_000, groups)
    model = scorer(rows)
    peer = rows.fit(
        ThresholdOptimizer(estimator=model, constraints=PEER_NAMES[notion], prefit=True)
    )
    best = rows.accuracy(peer._pmf_predict(rows.X, sensitive_features=rows.groups)[:, 1])
    chances = rows.chances(rows.fit(ev.FairThresholds(model, fairness=notion, prefit=True)))
    assert rows.gap(chances, notion) < 1e-4
    assert rows.accuracy(chances) == pytest.approx(best, abs=0.002)


@pytest.mark.parametrize("cost", [0.2, 0.5, 0.7])
def test_no_pair_of_thresholds_does_better_within_the_gap(sample, cost):
    rows = sample(150)
    model = scorer(rows)
    scores, worth = model.predict_proba(rows.X)[:, 1], rows.y - cost
    cuts = [np.append(scores[rows.groups == group], 2.0) for group in (0, 1)]
    pairs = (scores >= np.array(pair)[rows.groups] for pair in itertools.product(*cuts))
    best = max(worth @ decided for decided in pairs if rows.gap(decided) <= 0.1)
    chances = rows.chances(rows.fit(ev.FairThresholds(model, max_gap=0.1, cost=cost, prefit=True)))
    assert rows.gap(chances) <= 0.1 + 1e-5
    assert best - 1e-4 <= worth @ chances <= best + 1


def test_a_selection_budget_binds(sample):
    rows = sample()
    chances = rows.chances(rows.fit(ev.FairThresholds(max_selected=0.1)))
    assert rows.rates(chances) == pytest.approx([0.1, 0.1], abs=1e-4)


def test_levelling_down_is_told_and_can_be_forbidden(sample):
    rows = sample()
    free, floored = (rows.fit(ev.FairThresholds(min_rate=floor)) for floor in (None, "baseline"))
    before = free.rates_["before"].to_numpy()
    assert free.rates_["after"].to_list() == pytest.approx(rows.rates(rows.chances(free)))
    assert f"falls for 1 from {before[1]:.1%}" in ev.inspect(free).to_dict()["notes"][0]
    assert rows.rates(rows.chances(floored)) == pytest.approx([before.max()] * 2, abs=1e-4)
    assert not ev.inspect(floored).to_dict()["notes"]


def test_infeasible_wishes_say_so(sample):
    with pytest.raises(ev.InputError, match="infeasible"):
        sample().fit(ev.FairThresholds(min_rate=0.6, max_selected=0.3))
    with pytest.warns(ev.EvenveilWarning, match="constraint was not met"):
        sample().fit(ev.FairThresholds(min_rate="baseline", max_selected=0.45))


@pytest.mark.parametrize("notion", PEER_NAMES)
@pytest.mark.parametrize("private", [False, True])
def test_every_class_is_evened_out(sample, notion, private):
    rows = sample(20_000)
    rows.y = np.array(["low", "mid", "top"])[rows.y + (rows.X[:, 0] + rows.X[:, 3] > 1.5)]
    train, test = rows[:12_000], rows[12_000:]
    model = scorer(train)
    budget = {"epsilon": 2.0, "noise": ev.InsecureSeed(0)} if private else {}
    fair = train.fit(ev.FairThresholds(model, fairness=notion, prefit=True, **budget))

    def widest(decided):
        classes = model.classes_
        cells = {
            "demographic_parity": [(None, k) for k in classes],
            "equal_opportunity": zip(classes, classes, strict=True),
            "equalized_odds": itertools.product(classes, classes),
        }
        return max(np.ptp(test.rates(decided == k, label)) for label, k in cells[notion])

    decided = fair.predict(test.X, sensitive_features=test.groups)
    assert widest(decided) < min(0.12, widest(model.predict(test.X)) / 2)
    assert np.mean(decided == test.y) > 0.55


@pytest.mark.parametrize("make", [ev.FairThresholds, RejectOption])
def test_a_private_rule_is_nearly_as_good_as_an_exact_one(sample, make):
    train, test, model = sample(20_000), sample(20_000, seed=1), scorer(sample(seed=2))
    exact = test.chances(train.fit(make(model, prefit=True)))
    private = train.fit(make(model, prefit=True, epsilon=0.5, noise=ev.InsecureSeed(0)))
    assert test.gap(test.chances(private)) < 0.03 < test.gap(model.predict(test.X)) / 10
    assert test.accuracy(test.chances(private)) > test.accuracy(exact) - 0.01


def test_a_memorising_model_is_scored_out_of_fold_and_a_prefit_one_is_warned_of(sample):
    train, test = sample(3000), sample(8000, seed=1)
    forest = RandomForestClassifier(30, random_state=0)
    fitted = forest.fit(train.X, train.y)
    with pytest.warns(ev.EvenveilWarning, match="by heart"):
        naive = train.fit(ev.FairThresholds(fitted, fairness="equalized_odds", prefit=True))
    held = train.fit(ev.FairThresholds(forest, fairness="equalized_odds"))
    gaps = [test.gap(test.chances(model), "equalized_odds") for model in (naive, held)]
    assert gaps[1] < 0.08 < gaps[0]


def test_margins_and_pipelines_serve_as_scores(sample):
    rows = sample()
    model = rows.fit(ev.FairThresholds(make_pipeline(StandardScaler(), LinearSVC())))
    assert rows.gap(rows.chances(model)) < 1e-4
    assert rows.accuracy(rows.chances(model)) > 0.7


def test_refitting_the_wrapped_model_changes_nothing(sample):
    rows, model = sample(), scorer(sample())
    fair = rows.fit(ev.FairThresholds(model, prefit=True))
    before = rows.chances(fair)
    model.fit(rows.X, 1 - rows.y)
    assert np.array_equal(rows.chances(fair), before)


def test_an_unseen_group_gets_the_pooled_rule_and_a_warning(sample):
    rows = sample()
    model = rows.fit(ev.FairThresholds())
    with pytest.warns(ev.EvenveilWarning, match="pooled rule"):
        decided = model.predict(rows.X, sensitive_features=np.full(len(rows.y), 7))
    assert decided.mean() == pytest.approx(rows.chances(model).mean(), abs=0.01)


def test_two_columns_are_the_same_as_one_joined_column(sample):
    rows = sample(groups=4)
    columns = np.column_stack(divmod(rows.groups, 2))
    apart = ev.FairThresholds().fit(rows.X, rows.y, sensitive_features=columns)
    decided = apart.decide(rows.X, sensitive_features=columns)["probability"]
    assert decided.to_list() == pytest.approx(rows.chances(rows.fit(ev.FairThresholds())))


def test_reject_option_is_the_best_band(sample):
    rows = sample(150)
    model = scorer(rows)
    scores = model.predict_proba(rows.X)[:, 1]
    bands = itertools.combinations_with_replacement(np.append(np.sort(scores), 2.0), 2)
    pairs = (scores >= np.array(band)[rows.groups] for band in bands)
    best = max(rows.accuracy(decided) - max(rows.gap(decided) - 0.05, 0) for decided in pairs)
    chances = rows.chances(rows.fit(RejectOption(model, max_gap=0.05, prefit=True)))
    assert set(chances) == {0, 1}
    assert rows.accuracy(chances) - max(rows.gap(chances) - 0.05, 0) == pytest.approx(best)


UNIT = st.one_of(st.floats(0, 1), st.integers(0, 4096).map(lambda k: k / 4096))


@given(st.lists(UNIT, max_size=30), st.sets(UNIT, max_size=30))
def test_quick_binning_is_a_sorted_search(scores, edges):
    scores, edges = np.array([*scores, *edges], dtype=float), np.array(sorted(edges), dtype=float)
    assert np.array_equal(bins_of(scores, edges), np.searchsorted(edges, scores, side="right"))
