"""Write a sample model file, and its results, for each kind that has none."""

import json

import numpy as np

import evenveil as ev
from evenveil.catalogue import METHODS
from evenveil.store.archive import FORMAT
from tests.contract import SAMPLES, example

for method in METHODS:
    path = SAMPLES / f"{method.kind}-{FORMAT}.evenveil"
    if method.kind and not path.exists():
        model, probe = example(method)
        ev.save(model, path)
        found = {"method": method.name, "results": np.asarray(probe(ev.load(path))).tolist()}
        path.with_suffix(".json").write_text(json.dumps(found) + "\n")
        print(path)
