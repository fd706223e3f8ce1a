import numpy as np
import pytest
from scipy.special import softmax
from sklearn.cluster import KMeans

from evenveil.metrics.clustering import cluster_balance

torch = pytest.importorskip("torch")

from evenveil.deep.clustering import DeepFairClustering, _sinkhorn_gaps  # noqa: E402


@pytest.mark.parametrize("penalty", ["adversary", "balance", "sinkhorn"])
def test_each_penalty_balances_new_rows_and_keeps_its_clusters(census, penalty):
    (X, sex), (new, new_sex) = census
    model = DeepFairClustering(4, penalty=penalty, batch_size=128, random_state=0)
    model.fit(X, sensitive_features=sex)
    plain = KMeans(4, n_init=10, random_state=0).fit(X)
    fair, blind = (
        cluster_balance(m.predict(new), sensitive_features=new_sex) for m in (model, plain)
    )
    assert fair > blind + 0.1
    assert np.bincount(model.labels_, minlength=4).min() > 200
    assert model.inertia_ < 1.5 * plain.inertia_
    assert np.array_equal(model.predict(X), model.labels_)


def test_the_sinkhorn_divergence_is_zero_only_between_equal_laws():
    chances = torch.tensor(softmax(np.random.default_rng(0).normal(size=(20, 3)) * 2, axis=1))
    held = torch.eye(2, dtype=torch.float64).repeat_interleave(20, dim=0)
    assert _sinkhorn_gaps(torch.cat([chances, chances]), held) == pytest.approx(0, abs=1e-4)
    assert _sinkhorn_gaps(torch.cat([chances, chances[:1].repeat(20, 1)]), held) > 0.01
