import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import evenveil as ev
from evenveil import semisupervised as ssl
from evenveil.metrics import benefit_ratio
from evenveil.mitigation import FairThresholds
from tests.people import FEATURES, applicants
from tests.privacy import oracle
from tests.privacy.replay import replay

NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
PRIVATE = {
    method: lambda method=method, **more: ssl.PrivateSemiSupervisedLogistic(
        method=method, class_prior=0.24, **more
    )
    for method in ("features", "objective", "output", "prior")
} | {"forest": lambda **more: ssl.PrivateSemiSupervisedForest(random_state=0, **more)}


@pytest.fixture(scope="module")
def census(adult):
    return [
        (
            p.drop("income", "sex").cast(dict.fromkeys(NUMBERS, pl.Int64)),
            (p["income"] == ">50K").to_numpy().astype(int),
            p["sex"],
        )
        for p in adult
    ]


def few(y, share, seed=0):
    return np.where(np.random.default_rng(seed).random(len(y)) < share, y, -1)


def figures(decided, y, sex):
    women = (sex == "Female").to_numpy()
    return np.mean(decided == y), abs(decided[women].mean() - decided[~women].mean())


def test_the_ensemble_halves_the_gap_of_plain_self_training(census):
    (X, y, sex), (new, *truth) = census
    encoder = make_column_transformer(
        (StandardScaler(), NUMBERS), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    rows, fair, plain = encoder.fit_transform(X.to_pandas()), [], []
    for seed in range(5):
        labels = few(y, 0.01, seed)
        peer = SelfTrainingClassifier(LogisticRegression(), max_iter=2).fit(rows, labels)
        plain.append(figures(peer.predict(encoder.transform(new.to_pandas())), *truth))
        model = ssl.FairSelfTraining(n_estimators=2).fit(X, labels, sensitive_features=sex)
        fair.append(figures(model.predict(new), *truth))
    (accuracy, gap), before = np.mean(fair, axis=0), np.mean(plain, axis=0)
    assert gap < before[1] / 2
    assert accuracy > max(before[0] - 0.03, 0.8)


@pytest.mark.parametrize(
    "model",
    [
        ssl.FairSemiSupervisedLogistic(),
        ssl.FairSemiSupervisedLogistic(method="features"),
        ssl.FairLabelPropagation(),
    ],
    ids=repr,
)
def test_each_family_has_a_fair_option(census, model):
    (X, y, sex), (new, *truth) = ([part[:5000] for part in parts] for parts in census)
    fair, plain = (
        figures(
            model.set_params(fairness=f)
            .fit(X, few(y, 0.08), sensitive_features=sex)
            .predict(new, sensitive_features=truth[1]),
            *truth,
        )
        for f in ("demographic_parity", None)
    )
    assert fair[1] < plain[1] / 2
    assert fair[0] > max(plain[0] - 0.05, 0.77)


def test_labels_spread_along_two_moons():
    X, y = make_moons(600, noise=0.05, random_state=0)
    labels = pl.Series(["a", "b"]).gather(y).set(pl.Series(np.arange(600) >= 12), None)
    model = ssl.FairLabelPropagation(fairness=None, alpha=0.999).fit(X, labels)
    assert (
        np.mean((model.predict(X) == "b") == y) > 0.98 > LogisticRegression().fit(X, y).score(X, y)
    )


def test_awkward_labels():
    people = applicants(200)
    X, sex = people[FEATURES], people["sex"]
    with pytest.raises(ev.InputError, match="cannot be a class"):
        ssl.FairSelfTraining().fit(X, [1, -1] * 100, sensitive_features=sex)
    with pytest.warns(ev.EvenveilWarning, match="no labelled row"):
        model = ssl.FairSelfTraining().fit(
            X, people["repaid"].set(sex == "male", "-1"), sensitive_features=sex
        )
    assert model.classes_.tolist() == ["no", "yes"]


def test_the_benefit_ratio_by_hand_and_in_the_audit():
    place, groups = np.arange(600) % 200, np.repeat(list("abc"), 200)
    own, base, ideal = (
        place < np.repeat(right, 200) for right in ([150, 80, 130], [100] * 3, [200, 180, 100])
    )
    others = {"baseline_pred": base, "ideal_pred": ideal, "sensitive_features": groups}
    ratios = [group["benefit_ratio"] for group in benefit_ratio(np.ones(600, bool), own, **others)]
    assert [ratio["value"] for ratio in ratios] == [0.5, pytest.approx(-0.25), None]
    assert (ratios[0]["low"], ratios[0]["high"]) == pytest.approx(
        (0.4, 0.6), abs=0.005
    )  # 50 of 100
    report = ev.audit(np.ones(600, bool), own, **others)
    assert "Who gains from unlabelled data" in repr(report)
    assert "Who gains from unlabelled data" in report.to_html()
    with pytest.raises(ev.InputError, match="no private form"):
        ev.audit(np.ones(600, bool), own, **others, epsilon=1)


@pytest.mark.parametrize("name", PRIVATE)
def test_private_learners_use_public_rows_and_combine_with_thresholds(census, name):
    (X, y, sex), (new, *truth) = census
    model = PRIVATE[name](noise=ev.InsecureSeed(0)).fit(X[:3000], y[:3000], X_public=X[3000:6000])
    accuracy, gap = figures(model.predict(new), *truth)
    # Always saying no scores 0.764. Over seeds, the two noisiest range from 0.80 to 0.83.
    assert accuracy > (0.78 if name in ("forest", "output") else 0.81)
    fair = FairThresholds(model, prefit=True, epsilon=1, noise=ev.InsecureSeed(1))
    fair.fit(X[:3000], y[:3000], sensitive_features=sex[:3000])
    assert figures(fair.predict(new, sensitive_features=truth[1]), *truth)[1] < gap / 2


def test_the_guarantees_add_up_and_name_the_public_rows():
    people = applicants(3000)
    X, y = people[FEATURES], people["repaid"]
    model = PRIVATE["features"](epsilon=20).fit(X, y, X_public=applicants(300, 1))
    assert "X_public" in model.guarantee_.assumptions[0]
    fair = FairThresholds(model, prefit=True, epsilon=10).fit(
        X, y, sensitive_features=people["sex"]
    )
    assert ev.guarantee_of(fair).epsilon == 30


@pytest.mark.parametrize("label", ["-1", "yes"])
@pytest.mark.parametrize(
    ("name", "public"), [("output", False), ("forest", False), ("prior", True)]
)
def test_one_row_changes_a_fit_only_through_the_mechanisms(name, public, label, tmp_path):
    table = applicants(3000)[*FEATURES, "repaid"].cast(pl.String)
    table = table.with_columns(table["repaid"].set(pl.Series(np.arange(3000) % 2 == 0), "-1"))
    odd = pl.DataFrame([dict.fromkeys(FEATURES, "1e300") | {"repaid": label}])

    def release(rows):
        model = PRIVATE[name](epsilon=8, **({"n_components": 2} if name == "output" else {}))
        ev.save(
            model.fit(
                rows[FEATURES], rows["repaid"], X_public=applicants(200, 1) if public else None
            ),
            tmp_path / "m",
        )
        return (tmp_path / "m").read_bytes()

    first, second, looks = replay(release, table, pl.concat([table, odd]))
    assert first == second
    assert all(look.shift <= look.sensitivity * (1 + 1e-9) for look in looks)
    if not public:  # the public rows' looks are taped too
        assert (
            sum((look.sensitivity / look.scale) ** 2 for look in looks)
            <= oracle.allowed_mu(8.0) ** 2
        )
