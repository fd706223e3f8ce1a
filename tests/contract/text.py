"""These take texts and a pretrained model, so they are no estimators of raw tables.

tests/text/test_tuning.py runs each example, and holds it to the contract.
"""

from evenveil.catalogue import methods_in

METHODS = methods_in("text")

GOOD = ["I love this dress.", "A great fit, and so soft.", "Perfect for summer.", "Lovely colour."]
BAD = ["I hate this dress.", "It fell apart at once.", "Awful, I sent it back.", "Cheap and ugly."]
TEXTS, LABELS = GOOD + BAD, [1] * 4 + [0] * 4
ENCODER, CAUSAL = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
_TUNED = {"epochs": 2, "max_length": 8, "size": 8}
_CLASSES = {  # its model, its settings, what it is fitted on, and how it is probed
    "PrivateTextEncoder": (
        ENCODER,
        {},
        (TEXTS, LABELS),
        lambda made: made.classify([[1, 0, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, -1, 0]]),
    ),
    "PrivateTextClassifier": (ENCODER, _TUNED, (TEXTS, LABELS), lambda m: m.predict_proba(TEXTS)),
    "PrivateLanguageModel": (CAUSAL, _TUNED, (TEXTS,), lambda made: made.score_samples(TEXTS)),
    "PrivateRewardModel": (
        ENCODER,
        _TUNED,
        (["Well?"] * 4, GOOD, BAD),
        lambda made: made.reward(["Well?"] * 8, TEXTS),
    ),
}


def used(method, **settings):
    model, quick, data, _ = _CLASSES[method.object.split(":")[1]]
    return method.make(**{"model": model, "random_state": 0} | quick | settings).fit(*data)


FITTED = [method for method in METHODS if method.object.split(":")[1] in _CLASSES]
EXAMPLES = {
    method.name: (lambda method=method: used(method), _CLASSES[method.object.split(":")[1]][3])
    for method in FITTED
}
