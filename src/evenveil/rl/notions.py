"""How fair and how good a run was. Arms are positions from 0. These are exact, so not private."""

from typing import Any

import numpy as np

from evenveil._base import Floats, InputError, Ints, check_number
from evenveil.rl.bandits.smooth import chance_of_best
from evenveil.rl.policy import numbers, shares_of


def merit_violations(probabilities: Any, values: Any, *, tolerance: float = 0.0) -> int:
    """Count the rows in which an option is likelier than one that is at least as good.

    For a bandit, a row is a round and `values` are the true means, for all rounds or for each. It
    is δ-fair if the count is 0 in all but a δ share of runs (Joseph and others 2016). For an MDP, a
    row is a state, `values` come from `action_values`, and an action may be favoured if it is worse
    by less than `tolerance` (Jabbari and others 2017).
    """
    chances, worth = _rounds(probabilities, values)
    check_number("tolerance", tolerance, 0.0)
    broken = np.zeros(len(chances), dtype=bool)
    for chance, value in zip(chances.T[..., None], worth.T[..., None], strict=True):
        broken |= np.any((chance > chances + 1e-12) & (value + tolerance <= worth), axis=1)
    return int(broken.sum())


def smoothness_gap(probabilities: Any, means: Any, *, lipschitz: float = 1.0) -> float:
    """Return the most by which two arms' probabilities ever differ beyond `lipschitz` times their
    Bernoulli means do: the ε₂ of smooth fairness in total variation (Liu and others 2017)."""
    chances, worth = _rounds(probabilities, means)
    worth = worth * check_number("lipschitz", lipschitz, 0.0)
    arms = zip(chances.T[..., None], worth.T[..., None], strict=True)
    return max(float((np.abs(c - chances) - np.abs(w - worth)).max()) for c, w in arms)


def fairness_regret(probabilities: Any, means: Any) -> Floats:
    """Return, round by round, the total so far by which arms' probabilities fell short of their
    chance to realise the best Bernoulli reward (Liu and others 2017)."""
    chances, worth = _rounds(probabilities, numbers("means", means, -1))
    if worth.min() < 0 or worth.max() > 1:
        raise InputError("means must lie from 0 to 1.")
    return np.asarray((chance_of_best(worth[0]) - chances).clip(0).sum(axis=1).cumsum())


def quota_shortfall(played: Any, quotas: Any, *, per_round: bool = True) -> float:
    """Return the most pulls by which an arm was ever behind ⌊quota·t⌋ (Patil and others 2021).

    If not `per_round`, return the most by which an arm's share of all rounds is below its quota,
    which tends to 0 under asymptotic fairness (Li, Liu and Ji 2019).
    """
    shares = shares_of("quotas", quotas)[1]
    arms = _played(played, len(shares))
    if not per_round:
        return float((shares - np.bincount(arms, minlength=len(shares)) / len(arms)).max().clip(0))
    rounds = np.arange(1, len(arms) + 1)
    behind = (np.floor(share * rounds) - np.cumsum(arms == arm) for arm, share in enumerate(shares))
    return max(float(owed.max(initial=0)) for owed in behind)


def regret(played: Any, means: Any, *, quotas: Any = None, tolerance: int = 0) -> Floats:
    """Return, round by round, the expected reward lost so far against always playing the best arm.

    With `quotas`, the pulls that they force are not counted: r-regret (Patil and others 2021). Each
    quota may fall behind by `tolerance` pulls.
    """
    worth = numbers("means", means, *[-1] * max(np.ndim(means), 1))
    arms = _played(played, worth.shape[-1])
    gaps, rounds = worth.max(axis=-1, keepdims=True) - worth, np.arange(len(arms))
    lost = _spread(gaps, (len(arms), gaps.shape[-1]))[rounds, arms].cumsum()
    if quotas is not None:
        shares = numbers("quotas", shares_of("quotas", quotas)[1], *gaps.shape)
        for share, gap in zip(shares, gaps, strict=True):
            lost -= gap * (np.floor(share * (rounds + 1)) - tolerance).clip(0)
    return np.asarray(lost)


def _rounds(probabilities: Any, values: Any) -> tuple[Floats, Floats]:
    chances = numbers("probabilities", probabilities, -1, -1)
    return chances, _spread(numbers("The values", values, *[-1] * np.ndim(values)), chances.shape)


def _spread(values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.shape not in (shape, shape[1:]):
        raise InputError("Give one value for each arm, or a row of them for each round.")
    return np.broadcast_to(values, shape)


def _played(played: Any, count: int) -> Ints:
    arms = numbers("played", played, -1)
    if not np.isin(arms, range(count)).all():
        raise InputError(f"played must hold positions of arms, from 0 to {count - 1}.")
    return arms.astype(np.intp)
