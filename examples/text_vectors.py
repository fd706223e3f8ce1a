"""Locally private vectors of clothing reviews (Nick Brooks, CC0) that hide the writer's age.

python examples/text_vectors.py DATA_FOLDER
"""

import sys
from pathlib import Path

import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from evenveil.text import PrivateTextEncoder

reviews = pl.read_csv(Path(sys.argv[1]) / "clothing_reviews.csv.gz")
public, writers = reviews.filter(split="train")[:2000], reviews.filter(split="test")[:1000]

encoder = PrivateTextEncoder(epsilon=8.0, max_length=64, random_state=0)
encoder.fit(public["text"], public["recommended"], sensitive_features=public["age_group"])
sent = encoder.encode(writers["text"])  # each writer runs this on their own machine

right = encoder.classify(sent) == writers["recommended"].to_numpy()
print(f"ε = {sent.guarantee.epsilon:g} for each {sent.guarantee.unit}")
print(f"Accuracy {right.mean():.3f}; always saying yes scores {writers['recommended'].mean():.3f}")
for name, wanted in (("label", writers["recommended"]), ("age", writers["age"] < 40)):
    found = cross_val_score(LogisticRegression(), sent.value, wanted, scoring="roc_auc")
    print(f"AUC of the {name} from the vectors: {found.mean():.3f}")
