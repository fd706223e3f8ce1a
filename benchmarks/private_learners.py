"""Each private learner on Adult, with nothing declared, beside its scikit-learn twin.

A twin's time includes the scaling and one-hot encoding that it needs. Times are processor seconds.
"""

import time
import warnings

import numpy as np
from real_tables import adult
from sklearn import decomposition, ensemble, linear_model, naive_bayes, svm, tree
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

import evenveil as ev
from evenveil.catalogue import METHODS

RUNS = 5
BUDGETS = [(1.0, 0.0), (1.0, 1e-6), (1e6, 1e-6)]


def twin(model="passthrough", numbers=None):
    text = make_column_selector(dtype_exclude="number")
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((words, text), remainder=numbers or StandardScaler())
    return make_pipeline(encoder, model)


LOGISTIC, LINE = twin(linear_model.LogisticRegression(max_iter=500)), twin(linear_model.Ridge())
FOREST = twin(ensemble.RandomForestClassifier(20, max_depth=8))
BOOSTING, KERNEL = twin(ensemble.HistGradientBoostingClassifier()), twin(svm.SVC())
BANDS = KBinsDiscretizer(20, encode="onehot-dense", strategy="uniform")
TWINS = {
    "private-logistic-regression": LOGISTIC,
    "output-perturbation": LOGISTIC,
    "private-svm": KERNEL,
    "output-perturbed-svm": KERNEL,
    "private-tree": twin(tree.DecisionTreeClassifier(max_depth=8)),
    "private-forest": FOREST,
    "depth-weighted-forest": FOREST,
    "random-split-forest": twin(ensemble.ExtraTreesClassifier(40, max_depth=10, max_features=1)),
    "private-boosted-trees": BOOSTING,
    "private-naive-bayes": twin(naive_bayes.MultinomialNB(), BANDS),
    "private-scorecard": BOOSTING,
    "private-svdd-classifier": KERNEL,
    "private-linear-regression": LINE,
    "preconditioned-regression": LINE,
    "projected-regression": LINE,
    "private-scorecard-regression": twin(ensemble.HistGradientBoostingRegressor()),
    "private-svdd": twin(svm.OneClassSVM(nu=0.1)),
    "private-pca": twin(decomposition.PCA()),
    "private-scaler": twin(),
    "private-encoder": twin(),
}


def measure(model, train, test, runs):
    """Return the mean and the least score, and the median time. Regressors predict age."""
    parts = [
        (p.X.drop(columns="age"), p.X["age"]) if is_regressor(model) else (p.X, p.y)
        for p in (train, test)
    ]
    scores, times = [], []
    for _ in range(runs):
        start = time.process_time()
        fitted = clone(model).fit(*parts[0])
        times.append(time.process_time() - start)
        scored = is_classifier(model) or is_regressor(model)
        scores.append(fitted.score(*parts[1]) if scored else np.nan)
    return np.mean(scores), np.min(scores), np.median(times)


def main():
    warnings.simplefilter("ignore", ev.EvenveilWarning)
    (train, test), named, measured = adult(), {method.name: method for method in METHODS}, {}
    print(f"{'':29}{'ε=1, δ=0 (least)':17}{'ε=1, δ=1e-6':17}{'ε=1e6':17}twin   time over twin's")
    for name, peer in TWINS.items():
        method, cells, ratios = named[name], [], []
        if id(peer) not in measured:
            measured[id(peer)] = measure(peer, train, test, 1 if "SV" in str(peer[-1]) else 3)
        wanted, _, seconds = measured[id(peer)]
        for epsilon, delta in BUDGETS:
            if not delta and "delta = 0" not in method.guarantee:
                cells.append("-")
                continue
            model = method.make(epsilon=epsilon, delta=delta)
            mean, least, taken = measure(model, train, test, RUNS if epsilon == 1 else 1)
            cells.append("" if np.isnan(mean) else f"{mean:.3f} ({least:.3f})")
            ratios.append(f"{taken / seconds:.2f}")
        row = "".join(f"{cell:17}" for cell in cells)
        print(f"{name:29}{row}{wanted:.3f}  {', '.join(ratios)} × {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    main()
