import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity

import evenveil as ev
from evenveil.encrypted import (
    EncryptedActionValues,
    EncryptedKMeans,
    EncryptedLinearRegression,
    EncryptedPCA,
    EncryptedPropagation,
    EncryptedRecommender,
)
from tests.encrypted.learning.parties import census, fitted, keys, line


def test_linear_regression_on_split_rows_and_columns(adult):
    table = census(adult)[0][0][:5000]
    X, y = table[:, [0, 1, 4, 4]], table[:, 2]  # one column twice, so that only alpha holds it
    protocol = EncryptedLinearRegression()
    public = keys(protocol)[1]
    whole = protocol.encrypt(public, X[:4500], y[:4500])
    halves = [
        protocol.encrypt(public, X[4500:, :1]),
        protocol.encrypt(public, X[4500:, 1:], y[4500:]),
    ]
    plain = Ridge(1e-3 * len(X), fit_intercept=False).fit(np.column_stack([X, np.ones(len(X))]), y)
    errors = np.append(*fitted(protocol, [whole, halves])) - plain.coef_
    assert [*errors[:2], errors[2] + errors[3], errors[4]] == pytest.approx([0] * 4, abs=1e-3)
    assert abs(errors[2] - errors[3]) < 0.03  # which changes no prediction


def test_principal_components(adult):
    X = census(adult)[0][0][:3000, :5] / 2 + 1
    protocol = EncryptedPCA(rounds=7)
    tables = [protocol.encrypt(keys(protocol)[1], part) for part in (X[:1000], X[1000:])]
    components, variances = fitted(protocol, tables)
    plain = PCA(2).fit(X)
    assert components == pytest.approx(plain.components_, abs=2e-3)
    assert variances == pytest.approx(plain.explained_variance_, abs=1e-3)


def test_components_that_cannot_be_told_apart_are_refused():
    protocol = EncryptedPCA(n_components=1, rounds=1)
    with pytest.raises(ev.InputError, match="Component 1 did not settle"):
        fitted(protocol, protocol.encrypt(keys(protocol)[1], [[1, 0], [-1, 0], [0, 1], [0, -1]]))


def test_a_table_with_no_variance_never_leaves_its_masks():
    protocol = EncryptedPCA(rounds=3)
    secret, public = keys(protocol)
    result = protocol.fit(public, protocol.encrypt(public, np.ones((50, 3))), line(protocol))
    assert np.abs(np.concatenate(protocol._reveal(secret, "result", result)[1])).max() < 1
    with pytest.raises(ev.InputError, match="Component 1 did not settle"):
        protocol.decrypt(secret, result)


def test_an_empty_centre_stays_among_many_rows():
    protocol, X = EncryptedKMeans(n_clusters=2, rounds=1), np.linspace(-1, 1, 20_000)[:, None]
    found = fitted(protocol, protocol.encrypt(keys(protocol)[1], X), init=[[0.0], [3.9]])
    assert found[:, 0] == pytest.approx([0, 3.9], abs=0.01)


def test_k_means_follows_lloyds_rounds_and_keeps_an_empty_centre(adult):
    X = census(adult)[0][0][:2000, :2]
    protocol = EncryptedKMeans(n_clusters=np.int64(3), rounds=2)
    centres = np.array([[-0.5, 0.1], [0.4, 0.3], [-4.0, 4.0]])
    found = fitted(protocol, protocol.encrypt(keys(protocol)[1], X), init=centres)
    for _ in range(2):
        nearest = np.linalg.norm(X[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array(
            [np.vstack([X[nearest == k], centres[k]]).mean(axis=0) for k in range(3)]
        )
    assert not (nearest == 2).any()
    assert found == pytest.approx(centres, abs=0.01)


def test_labels_of_two_owners_spread_over_a_third_partys_graph():
    random = np.random.default_rng(0)
    side = np.arange(80) < 40
    links = np.triu(random.random((80, 80)) < np.where(side == side[:, None], 0.3, 0.01), 1)
    links = links | links.T
    links[79] = links[:, 79] = False
    labels = np.full((2, 80), None)
    labels[0, :3], labels[1, 40:43] = "left", "right"
    protocol = EncryptedPropagation(classes=["left", "right"])
    secret, public = keys(protocol)
    sent = [protocol.encrypt(public, own) for own in labels]
    nodes = np.arange(3, 80)
    result = protocol.propagate(public, sent, sparse.csr_array(links), nodes=nodes)
    found = protocol.decrypt(secret, result)

    known = np.column_stack([labels[0] == "left", labels[1] == "right"])
    plain = np.zeros((80, 2))
    for _ in range(300):
        plain = 0.9 * links @ plain / links.sum(axis=1, keepdims=True).clip(1) + 0.1 * known
    assert found == pytest.approx(plain[nodes], abs=1e-4)
    assert np.mean((found.argmax(axis=1) == 0) == side[nodes]) > 0.95


def test_recommendations_are_the_neighbours_mean_ratings():
    random = np.random.default_rng(0)
    ratings = random.integers(1, 6, (200, 7)).astype(float)
    ratings[random.random(ratings.shape) < 0.3] = ratings[:, 6] = ratings[0] = np.nan
    own = np.array([5, 1, 4, None, 2, None, None])
    protocol = EncryptedRecommender(threshold=0.37)
    secret, public = keys(protocol)
    tables = [protocol.encrypt(public, part) for part in (ratings[:50], ratings[50:])]
    result = protocol.recommend(public, tables, protocol.query(public, own), line(protocol))
    means, counts = protocol.decrypt(secret, result)

    everyone = np.ma.masked_invalid(np.vstack([own.astype(float), ratings]))
    centred = (everyone - everyone.mean(axis=1, keepdims=True)).filled(0)
    cosines = cosine_similarity(centred)[0, 1:]
    assert np.abs(cosines - 0.37).min() > 0.005  # or rounding could move someone across
    near = everyone[1:][cosines > 0.37]
    assert counts.tolist() == near.count(axis=0).tolist()
    assert means == pytest.approx(near.mean(axis=0).filled(np.nan), abs=1e-3, nan_ok=True)


def test_a_user_at_the_threshold_leaves_no_fraction_that_spells_out_their_ratings():
    protocol = EncryptedRecommender(threshold=0.5)
    secret, public = keys(protocol)
    table = protocol.encrypt(public, [[5, 1, 3, None], *[[5, 3, 1, 3]] * 20])  # cosines 0.5 and 1
    result = protocol.recommend(public, table, protocol.query(public, [5, 3, 1, 3]), line(protocol))
    (seen,) = protocol._reveal(secret, "result", result)[1]
    assert seen == pytest.approx(seen.round(), abs=0.01)


def test_terminated_is_never_read_from_text():
    protocol = EncryptedActionValues(n_states=2, n_actions=2)
    with pytest.raises(ev.InputError, match="terminated must hold"):
        protocol.encrypt(keys(protocol)[1], 0, 0, 1, 1, terminated="False")


@pytest.mark.parametrize("rule", ["q_learning", "sarsa"])
def test_action_values_follow_the_textbook_update(rule):
    protocol = EncryptedActionValues(n_states=3, n_actions=2, rule=rule)
    secret, public = keys(protocol)
    random, plain, table = np.random.default_rng(0), np.zeros((3, 2)), None
    for size in (12, 1, 5):
        s, a, after, then, over = random.integers(0, [3, 2, 3, 2, 2], (size, 5)).T
        rewards = random.uniform(-1, 1, size)
        batch = protocol.encrypt(public, s, a, rewards, after, then, terminated=over * (size > 1))
        table = protocol.update(public, table, batch, line(protocol))
        worth = plain[after, then] if rule == "sarsa" else plain[after].max(axis=1)
        errors = rewards + 0.9 * worth * (1 - over * (size > 1)) - plain[s, a]
        for state, action in set(zip(s, a, strict=True)):
            plain[state, action] += 0.5 * errors[(s == state) & (a == action)].mean()
    assert protocol.decrypt(secret, table) == pytest.approx(plain, abs=1e-3)
