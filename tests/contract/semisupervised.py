import numpy as np
from scipy import sparse

from evenveil import InsecureSeed
from evenveil.catalogue import methods_in
from tests.people import FEATURES, applicants

METHODS = methods_in("semi-supervised", "graphs")

_MINUS_ONE = "-1 marks a row with no label, so it cannot be a class."
EXCUSED = {m.name: {"check_classifiers_classes": _MINUS_ONE} for m in METHODS if m.area != "graphs"}
SETTINGS = {"fair-self-training": {"n_estimators": 2}}
PEOPLE = applicants(40)
RING = sparse.eye_array(40, k=1) + sparse.eye_array(40, k=3)


def _example(method):
    def made(**settings):
        return method.make(steps=3, random_state=0, **settings)

    groups = {"sensitive_features": PEOPLE["sex"]}
    if "Embedding" in method.object:
        return lambda: made(n_components=2).fit(RING, **groups), lambda model: model.embedding_
    seeded = {"noise": InsecureSeed(0)} if "Private" in method.object else {}
    return (
        lambda: made(**seeded).fit(RING, PEOPLE[FEATURES], np.arange(40) % 3 - 1, **groups),
        lambda model: model.label_distributions_,
    )


def _with_a_prior():
    method, people = next(m for m in METHODS if m.name == "private-class-prior"), applicants(600)
    model = method.make(epsilon=100, class_prior=0.4, noise=InsecureSeed(0))
    return model.fit(people[FEATURES], people["repaid"], X_public=applicants(300, 1))


EXAMPLES = {m.name: _example(m) for m in METHODS if m.area == "graphs" and m.kind}
EXAMPLES["private-class-prior"] = _with_a_prior, lambda model: model.predict_proba(PEOPLE[FEATURES])
