"""Estimates from logs and simulations, with intervals. These are exact, so not private."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from evenveil._base import Floats, InputError, Ints, check_number
from evenveil.rl.bandits.base import UNIT_RANGE
from evenveil.rl.policy import Rewards, numbers
from evenveil.tables.frames import as_column, check_aligned
from evenveil.tables.groups import exact_attribute

_STAKES = np.geomspace(0.001, 0.9, 10)[:, None]


@dataclass(frozen=True)
class Estimate:
    """A value, and an interval that holds the truth with the confidence asked for."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Log:
    """For each round: the position of the arm played, its reward, and every arm's probability."""

    played: Ints
    rewards: Floats
    probabilities: Floats


def simulate(
    policy: Any,
    reward: Callable[[Any, int], float],
    rounds: int,
    *,
    contexts: Any = None,
    groups: Any = None,
    delay: int = 0,
) -> Log:
    """Run a bandit that plays one arm a round. `reward(arm, t)` reaches it `delay` rounds late.

    `contexts` and `groups` hold an entry for each round. `policy` is the bandit, and `reward` that
    function.
    """
    check_number("rounds", rounds, 1)
    check_number("delay", delay, 0)
    if any(given is not None and len(given) < rounds for given in (contexts, groups)):
        raise InputError("contexts and groups need an entry for each round.")
    places = {arm: place for place, arm in enumerate(policy.arms)}
    log = Log(np.empty(rounds, np.intp), np.empty(rounds), np.empty((rounds, len(places))))
    waiting: deque[tuple[Any, ...]] = deque()
    for t in range(rounds):
        context = None if contexts is None else contexts[t]
        log.probabilities[t], arm = policy.probabilities(context), policy.select(context)
        log.played[t], log.rewards[t] = places[arm], reward(arm, t)
        waiting.append((arm, log.rewards[t], context, *(() if groups is None else (groups[t],))))
        while len(waiting) > (delay if t < rounds - 1 else 0):
            policy.update(*waiting.popleft())
    return log


def off_policy_value(
    rewards: Any,
    logged: Any,
    target: Any,
    *,
    max_weight: float | None = None,
    confidence: float = 0.95,
    reward_range: Any = UNIT_RANGE,
) -> Estimate:
    """Estimate the mean reward of a policy from the log of another, by inverse propensities.

    `logged` and `target` are the two policies' probabilities of the arm that each round played. The
    logger must have given every arm of the target a chance. The interval is found by betting
    (Waudby-Smith and others 2024), and holds for rare rewards and for a logger that was learning.
    `max_weight`, a known bound on target/logged, tightens its upper end when rewards are rare.
    """
    scaled, span = _scaled(rewards, reward_range)
    old, new = numbers("logged", logged, len(scaled)), numbers("target", target, len(scaled))
    if old.min() <= 0 or new.min() < 0 or max(old.max(), new.max()) > 1 + 1e-9:
        raise InputError("logged and target must be probabilities, and logged above 0.")
    weights, risk = new / old, 1 - check_number("confidence", confidence, 0.5, 1 - 1e-12)
    against = [(weights * (1 - scaled), 0.0)]
    if max_weight is not None:
        most = check_number("max_weight", max_weight, max(weights.max() * (1 - 1e-9), 1.0))
        against.append(((most - weights * scaled).clip(0), most - 1))
    low, high = _least([(weights * scaled, 0.0)], risk / 2), 1 - _least(against, risk / 2)
    found = float(np.clip((weights * scaled).mean(), min(low, high), high)), min(low, high), high
    return Estimate(*(span.low + (span.high - span.low) * part for part in found))


def reward_gap(
    rewards: Any,
    *,
    sensitive_features: Any,
    confidence: float = 0.95,
    reward_range: Any = UNIT_RANGE,
) -> Estimate:
    """Return the widest gap between two groups' mean rewards (Huang and others 2022).

    Rounds with a blank group count as one more group.
    """
    check_aligned(rewards=rewards, sensitive_features=sensitive_features)
    scaled, span = _scaled(rewards, reward_range)
    column = as_column(sensitive_features, "sensitive_features")
    group_ids = exact_attribute(column).place(column)
    parts = [scaled[group_ids == group_id] for group_id in np.unique(group_ids)]
    if len(parts) < 2:
        raise InputError("A gap needs at least two groups.")
    risk = (1 - check_number("confidence", confidence, 0.5, 1 - 1e-12)) / 2 / len(parts)
    lows = np.array([_least([(part, 0.0)], risk) for part in parts])
    highs = np.array([1 - _least([(1 - part, 0.0)], risk) for part in parts])
    widest = (highs[:, None] - lows)[~np.eye(len(parts), dtype=bool)].max()
    found = np.ptp([part.mean() for part in parts]), max(lows.max() - highs.min(), 0.0), widest
    return Estimate(*(float(part) * (span.high - span.low) for part in found))


def _scaled(rewards: Any, reward_range: Any) -> tuple[Floats, Rewards]:
    span, values = Rewards(reward_range), numbers("rewards", rewards, -1)
    for end in (values.min(), values.max()):
        span.read(float(end), False)
    return (values - span.low) / (span.high - span.low), span


def _least(games: Sequence[tuple[Floats, float]], risk: float) -> float:
    """Return the least mean m in [0, 1] that is not refuted. In each game, values that are never
    negative have the mean m + offset; betting on them must not multiply the stake by 1/`risk`."""
    tallied = [(*np.unique(values, return_counts=True), offset) for values, offset in games]

    def surprise(mean: float) -> float:
        gains = [np.log1p(_STAKES * (v / (mean + offset) - 1)) @ n for v, n, offset in tallied]
        return float(logsumexp(gains) - np.log(np.size(gains)) + np.log(risk))

    if surprise(1e-12) <= 0:
        return 0.0
    return 1.0 if surprise(1.0) >= 0 else float(brentq(surprise, 1e-12, 1.0))
