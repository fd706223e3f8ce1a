import numpy as np
from sklearn.linear_model import LogisticRegression

import evenveil as ev

_ROWS = np.random.default_rng(0).normal(size=(50, 2))

SETTINGS = {
    "adversarial-debiasing": {"steps": 8, "hidden": (4,)},
    "adversarial-reweighting": {"steps": 8, "hidden": (4,)},
    "fair-batch": {"steps": 8, "hidden": (4,)},
    "fair-autoencoder": {"steps": 3, "hidden": (4,), "n_components": 2, "batch_size": 32},
    "fair-representations": {"n_components": 3, "max_iter": 20},
    "adafair": {"n_estimators": 4},
    "adaptive-reweighing": {"max_iter": 4},
    "exponentiated-gradient": {"max_iter": 3},
    "private-search": {"param_grid": {"random_state": [0]}, "refit_share": 0.0},
}
EXCUSED = {}
EXAMPLES = {
    "public-model": (
        lambda: ev.PublicModel(LogisticRegression().fit(_ROWS, _ROWS[:, 0] > 0)),
        lambda model: model.predict_proba(_ROWS),
    )
}
