"""What fairness and privacy cost a shop that chooses what to show.

    python examples/bandits.py DATA_FOLDER [ROUNDS]

The folder holds clothing_ratings.csv (Nick Brooks) and open_bandit.csv (Saito, Aihara, Matsutani
and Narita; ZOZO). It writes bandits.png, and needs matplotlib.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from evenveil import rl

ITEMS, QUOTA = 8, 0.05


def shop(folder, rounds, regret, exposure, price):
    """Showing one of the most-rated items earns a real rating of it, drawn at random."""
    table = pl.read_csv(folder / "clothing_ratings.csv").group_by("item_id").agg("rating")
    table = table.sort(pl.col("rating").list.len(), "item_id", descending=True).head(ITEMS)
    ratings = sorted((stars.to_numpy() for stars in table["rating"]), key=np.mean, reverse=True)
    means, random = [stars.mean() for stars in ratings], np.random.default_rng(0)
    common = {"reward_range": (1, 5), "random_state": 0}

    def learner(epsilon=None):
        if epsilon is None:
            return rl.UCB(ITEMS, exploration=0.2, **common)
        return rl.PrivateUCB(ITEMS, epsilon=epsilon, exploration=0.2, batch_size=200, **common)

    policies = {
        "UCB": learner(),
        "Quotas of 5%": rl.QuotaBandit([QUOTA] * ITEMS, learner()),
        "Meritocratic": rl.MeritocraticBandit(ITEMS, **common),
        "Private, ε = 4": learner(4),
        "Private, ε = 1": learner(1),
        "Quotas and ε = 1": rl.QuotaBandit([QUOTA] * ITEMS, learner(1)),
    }
    for place, (name, policy) in enumerate(policies.items()):
        log = rl.simulate(
            policy, lambda arm, _: ratings[arm][random.integers(len(ratings[arm]))], rounds
        )
        lost = rl.regret(log.played, means)
        regret.plot(lost, label=name)
        shares = np.bincount(log.played, minlength=ITEMS) / rounds
        exposure.bar(np.arange(ITEMS) + (place - 2.5) / 7 + 1, shares, 1 / 7)
        price.barh(name, lost[-1] / rounds)
        print(
            f"{name}: {lost[-1] / rounds:.3f} stars lost a round; least exposure {shares.min():.1%}"
        )
    regret.set(title="Regret", xlabel="Round", ylabel="Stars lost against the best item")
    regret.legend()
    exposure.axhline(QUOTA, color="grey", linestyle="--")
    exposure.set(
        title="Exposure", xlabel="Item, best first", ylabel="Share of rounds", yscale="log"
    )
    price.set(title="The price of fairness and of privacy", xlabel="Stars lost a round")
    price.invert_yaxis()


def offline(folder, axes):
    """Learn on the first half of a uniformly random policy's log, and evaluate on the second."""
    log = pl.read_csv(folder / "open_bandit.csv").sort("timestamp")
    past, future, items = log[: len(log) // 2], log[len(log) // 2 :], log["item_id"].max() + 1
    learner = rl.UCB(items, exploration=0.05)
    for item, click in past["item_id", "click"].iter_rows():
        learner.update(item, click)
    for share in (0, 0.5, 0.9, 1):
        target = rl.QuotaBandit([share / items] * items, learner, schedule="random").probabilities()
        chances, most = target[future["item_id"]], max(target.max() * items, 1)
        found = rl.off_policy_value(
            future["click"], future["propensity_score"], chances, max_weight=most
        )
        name = f"{share:.0%} of rounds reserved"
        axes.plot(
            [100 * found.low, 100 * found.high], [name] * 2, "C0", 100 * found.value, name, "C0o"
        )
        print(f"{name}: click rate {found.value:.2%} ({found.low:.2%} to {found.high:.2%})")
    title = f"From a log with {future['click'].sum()} clicks, little is sure"
    axes.set(title=title, xlabel="Click rate in %, with its 95% interval")


if __name__ == "__main__":
    figure = Figure(figsize=(12, 8), layout="constrained")
    *three, last = figure.subplots(2, 2).flat
    shop(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 100_000, *three)
    offline(Path(sys.argv[1]), last)
    figure.savefig("bandits.png")
