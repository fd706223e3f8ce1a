"""These take tensors and a module, so they are no estimators of raw tables.

tests/deep/test_classifier.py and test_vision.py run each example, and hold it to the contract.
"""

import numpy as np

from evenveil import InsecureSeed
from evenveil.catalogue import methods_in

METHODS = methods_in("deep")

_RANDOM = np.random.default_rng(0)
X, GROUPS = _RANDOM.normal(size=(400, 4)), _RANDOM.choice(["a", "b"], 400)
Y = (X[:, 0] > 0).astype(int)
_QUICK = {
    "PrivateNetworkClassifier": {
        "epsilon": 8.0,
        "size": 400,
        "epochs": 40,
        "groups": ["a", "b"],
        "learning_rate": 0.05,
        "noise": InsecureSeed(0),
    },
    "FairFeatureExtractor": {"learning_rate": 0.05, "epochs": 10},
    "GeneratedImageClassifier": {"learning_rate": 0.05, "epochs": 10, "generator_steps": 20},
}


def used(method, **settings):
    import torch

    torch.manual_seed(0)
    name = method.object.split(":")[1]
    module = torch.nn.Linear(4, 2 if name == "PrivateNetworkClassifier" else 6)
    made = method.make(module=module, random_state=0, **_QUICK[name] | settings)
    return made.fit(X, Y, sensitive_features=GROUPS)


CLASSIFIERS = [method for method in METHODS if method.object.split(":")[1] in _QUICK]
EXAMPLES = {
    method.name: (lambda method=method: used(method), lambda model: model.predict_proba(X[:20]))
    for method in CLASSIFIERS
}
