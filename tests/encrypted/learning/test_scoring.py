import numpy as np
import polars as pl
import pytest
from scipy.special import logit, softmax
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import evenveil as ev
from evenveil.encrypted import EncryptedScorecard, EncryptedScoring, EncryptedTrees
from evenveil.encrypted.learning.scoring import stand_in
from evenveil.models import PrivateScorecardRegressor
from tests.encrypted.learning.parties import census, keys
from tests.people import FEATURES, applicants

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def scored(protocol, X, model, *form, **options):
    secret, public = keys(protocol)
    query = protocol.encrypt(secret.public, X, *form)
    return protocol.decrypt(secret, protocol.score(public, query, model, **options))


@pytest.mark.parametrize("rows", [1, 9000])
def test_linear_scores(adult, rows):
    (X, y, _), (X_new, _, _) = census(adult)
    model = LogisticRegression().fit(X, y)
    found = scored(EncryptedScoring(), X_new[:rows], model)
    assert found == pytest.approx(model.decision_function(X_new[:rows]), abs=1e-4)


def test_several_outputs():
    X = np.random.default_rng(0).uniform(-4, 4, (200, 3))
    ridge, model = Ridge().fit(X, X[:, :2] + 1), LogisticRegression().fit(X, X.argmax(axis=1))
    assert scored(EncryptedScoring(), X, ridge) == pytest.approx(ridge.predict(X), abs=1e-4)
    model.intercept_ += 5  # which changes no probability, and so must not be seen
    found = scored(EncryptedScoring(), X, model)
    assert softmax(found, axis=1) == pytest.approx(model.predict_proba(X), abs=1e-4)
    assert found.sum(axis=1) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("bound", [4, 0.001])
def test_the_noise_in_a_reply_does_not_give_the_weights_away(bound):
    protocol, model = EncryptedScoring(bound=bound), Ridge().fit(np.eye(8), np.arange(8))
    model.coef_ = np.resize([8000, -8000], 8) / bound
    secret, public = keys(protocol)
    query = protocol.encrypt(public, np.zeros((2, 8)))
    sent = {"query": query, "result": protocol.score(public, query, model)}
    noise, (seen,) = (
        [secret._open(vector._blocks[0])[2:] for vector in protocol._open(public, *one).vectors]
        for one in sent.items()
    )
    assert abs(np.corrcoef(model.coef_ @ noise, seen)[0, 1]) < 0.12  # 0.94 at a precision of 40


def test_models_whose_scores_would_be_wrong_are_refused():
    X = np.eye(3)
    with pytest.raises(ev.InputError, match="could pass 262,144"):
        scored(EncryptedScoring(), X, Ridge().fit(X, [0, 1e6, 0]))
    with pytest.raises(ev.InputError, match="pairs of classes"):
        scored(EncryptedScoring(), X, SVC(kernel="linear").fit(X, [0, 1, 2]))


def test_a_shallow_network(adult):
    (X, y, _), (X_new, _, _) = census(adult)
    X, y, X_new = X[:3000], y[:3000], X_new[:3000]
    model = MLPClassifier((4,), random_state=0, max_iter=30, learning_rate_init=0.01).fit(X, y)
    found = scored(EncryptedScoring(degree=7), X_new, model, sample=X)

    plain = np.full(len(X_new), model.intercepts_[1][0])
    for column, bias, weight in zip(
        model.coefs_[0].T, model.intercepts_[0], model.coefs_[1][:, 0], strict=True
    ):
        middle, half, curve = stand_in("relu", X @ column + bias, 7)
        plain += weight * np.polyval(curve[::-1], (X_new @ column + bias - middle) / half)
    assert found == pytest.approx(plain, abs=1e-3)
    assert np.mean((found > 0) == model.predict(X_new)) > 0.98
    with pytest.raises(ev.InputError, match="needs a `degree` above 1"):
        scored(EncryptedScoring(), X_new, model, sample=X)


def test_a_scorecard_on_a_raw_table():
    people, protocol = applicants(20_000), EncryptedScorecard()
    model = ev.PrivateFairClassifier(50, fairness=None, noise=ev.InsecureSeed(0), pos_label="yes")
    model.fit(people[FEATURES], people["repaid"])
    assert any(len(term.axes) == 2 for term in model._state.model.scorecard.terms)
    new = applicants(300, seed=1)
    new = new.with_columns(age=new["age"].cast(pl.String).scatter([3, 5], ["", "old"]))
    form, tables = protocol.form(model), len(model._state.model.scorecard.terms) + 1
    plain = logit(model.decide(new[FEATURES])["score"].to_numpy())
    assert scored(protocol, new, model, form) == pytest.approx(plain, abs=tables * 32 / 2**20)

    other = PrivateScorecardRegressor(50, noise=ev.InsecureSeed(0))
    other.fit(people[["income"]][:2000], people["age"][:2000])
    with pytest.raises(ev.InputError, match="Raise `bound`"):
        scored(protocol, new, other, protocol.form(other))
    wider = EncryptedScorecard(bound=200)
    found = scored(wider, new, other, wider.form(other))
    assert found == pytest.approx(other.predict(new[["income"]]), abs=2e-3)
    assert wider.scheme.whole  # so that a reply's noise is flooded
    public = keys(protocol)[1]
    with pytest.raises(ev.InputError, match="form of another model"):
        protocol.score(public, protocol.encrypt(public, new, protocol.form(other)), model)


def levels(rows=600):
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (rows, 3))
    return X, X.sum(axis=1) + random.normal(size=rows) > 4


def test_forests_of_several_owners_are_tallied():
    (X, y), protocol = levels(), EncryptedTrees(levels=4, max_depth=3)
    secret, public = keys(protocol)
    models = [
        RandomForestClassifier(3, max_depth=3, random_state=0).fit(X[:300], y[:300]),
        DecisionTreeClassifier(max_depth=3).fit(X[300:], y[300:]),
        DecisionTreeClassifier(min_samples_leaf=600).fit(X, y),  # a lone leaf
    ]
    query = protocol.encrypt(secret.public, X)
    replies = [protocol.score(public, query, model) for model in models]
    plain = [model.predict_proba(X)[:, 1] for model in models]
    assert protocol.decrypt(secret, replies[0]) == pytest.approx(plain[0], abs=3 / 2**17)
    found = protocol.decrypt(secret, protocol.tally(public, replies))
    assert found == pytest.approx(np.mean(plain, axis=0), abs=3 / 2**17)
    heads = {reply[: reply.index(b'"sizes"')][13:] for reply in replies}
    assert len(heads) == 1  # nothing in the clear tells the models apart


def test_boosted_trees_and_regression_trees():
    (X, y), protocol = levels(), EncryptedTrees(levels=4, max_depth=3, bound=10)
    boosted = GradientBoostingClassifier(n_estimators=4, max_depth=2).fit(X, y)
    assert scored(protocol, X, boosted) == pytest.approx(
        boosted.decision_function(X), abs=50 / 2**17
    )
    tree = DecisionTreeRegressor(max_depth=3).fit(X, X.sum(axis=1) - 9)
    assert scored(protocol, X, tree) == pytest.approx(tree.predict(X), abs=10 / 2**17)


@pytest.mark.parametrize(
    ("model", "scale", "message"),
    [
        (DecisionTreeClassifier(max_depth=4), 1, "deeper than max_depth=3"),
        (DecisionTreeClassifier(max_depth=2), 9, "fitted on levels from 0 to 3"),
        (GradientBoostingClassifier(max_depth=1), 1, "Raise `bound`"),
        (AdaBoostClassifier(n_estimators=2), 1, "must be a fitted tree"),
        (Ridge(), 1, "must be a fitted tree"),
    ],
)
def test_a_tree_that_does_not_fit_is_refused(model, scale, message):
    (X, y), protocol = levels(), EncryptedTrees(levels=4, max_depth=3)
    with pytest.raises(ev.InputError, match=message):
        scored(protocol, X[:, :1], model.fit(X * scale, y))


def test_a_model_that_centres_its_rows():
    X = np.random.default_rng(0).uniform(1, 3, (50, 3))
    model = PLSRegression(2).fit(X, X @ [1, 2, 3])
    assert scored(EncryptedScoring(), X, model) == pytest.approx(model.predict(X), abs=1e-3)
