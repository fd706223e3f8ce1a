"""A private reward model from the preference pairs of Fine-Grained RLHF (Wu, Hu and others).

    python examples/text_reward.py DATA_FOLDER

The pairs have no raters and no groups of raters. Both are SIMULATED here, at random, so this
shows the mechanics of rater-level privacy and group weighting, and nothing about real groups.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from transformers import AutoModelForSequenceClassification

from evenveil.text import PrivateRewardModel

pairs = pl.read_csv(Path(sys.argv[1]) / "qa_preferences.csv.gz")
raters = np.random.default_rng(0).integers(1500, size=len(pairs))
pairs = pairs.with_columns(rater=raters, group=np.where(raters % 3 == 0, "few", "many"))
held_out = pl.col("prompt_id") % 5 == 0
train, test = pairs.filter(~held_out), pairs.filter(held_out)

model = PrivateRewardModel(
    "sentence-transformers/all-MiniLM-L6-v2",
    epsilon=8.0,
    epochs=1,
    batch_size=64,
    max_length=40,
    learning_rate=0.01,
    rows_per_person=2,
    groups=["few", "many"],
    random_state=0,
)
answers = train["prompt"], train["chosen"], train["rejected"]
model.fit(*answers, sensitive_features=train["group"], person=train["rater"])
print(f"ε = {model.guarantee_.epsilon:g} for each {model.guarantee_.unit} (simulated raters)")

lead = model.reward(test["prompt"], test["chosen"]) - model.reward(test["prompt"], test["rejected"])
test = test.with_columns(agrees=(np.sign(lead) + 1) / 2)
print(f"Agrees with {test['agrees'].mean():.3f} of {len(test)} held-out choices")
print("By simulated group:", test.group_by("group").agg(pl.col("agrees").mean()).rows())

first = test.filter(prompt_id=test["prompt_id"][0])
print(first["prompt"][0], model.best_of(first["prompt"][0], [*first["chosen"], *first["rejected"]]))
with tempfile.TemporaryDirectory() as folder:
    model.save(Path(folder) / "reward")  # loaded as TRL loads a reward model:
    AutoModelForSequenceClassification.from_pretrained(Path(folder) / "reward", num_labels=1)
