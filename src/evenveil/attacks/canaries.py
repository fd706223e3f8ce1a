"""A lower bound on ε from one training run (Steinke, Nasr and Jagielski 2023).

Each made-up row, a canary, joins the training data on the toss of a coin. If training is
(ε, δ)-DP, no attacker guesses many more tosses right than randomised response would allow.
"""

import numpy as np
from scipy.special import expit
from scipy.stats import binom

from evenveil._base import Floats, Json, Mask, check_number

CONFIDENCE = 0.95
_BOLDNESS = (0.025, 0.1, 0.5)
"""The shares of the canaries, at each end of their ranking, that are guessed on."""


def epsilon_lower_bound(
    correct: int, guesses: int, *, canaries: int, delta: float = 0.0, confidence: float = CONFIDENCE
) -> float:
    """Return the ε under which so many `correct` `guesses` would be too unlikely.

    Each of the `canaries` must have joined the training data on a fair, independent toss, and the
    number of guesses must have been fixed beforehand. With this `confidence`, the training is not
    (ε, `delta`)-DP for any smaller ε. A small bound proves nothing: the attack may be weak.
    """
    check_number("canaries", canaries, 1, 1_000_000)
    check_number("guesses", guesses, 0, canaries)
    check_number("correct", correct, 0, guesses)
    check_number("delta", delta, 0.0, 1)
    check_number("confidence", confidence, 0.5, 1)
    shortfalls = np.arange(1, correct + 1)

    def chance(epsilon: float) -> float:
        tail = binom.sf(correct - 1, guesses, expit(epsilon))
        nearly = binom.pmf(correct - shortfalls, guesses, expit(epsilon)).cumsum()
        return float(tail + 2 * canaries * delta * (nearly / shortfalls).max(initial=0))

    low, high = 0.0, 30.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if chance(middle) < 1 - confidence else (low, middle)
    return low


def guess_tosses(signal: Floats, included: Mask, delta: float) -> Json:
    """Guess that the canaries with the highest `signal` were in, and those with the lowest out.

    A few numbers of guesses are tried, and the confidence allows for that.
    """
    ranked, tries = included[np.argsort(signal, kind="stable")], []
    confidence = 1 - (1 - CONFIDENCE) / len(_BOLDNESS)
    for share in _BOLDNESS:
        each = max(int(share * len(ranked)), 1)
        correct = int(ranked[-each:].sum() + (~ranked[:each]).sum())
        bound = epsilon_lower_bound(
            correct, 2 * each, canaries=len(ranked), delta=delta, confidence=confidence
        )
        tries.append((bound, 2 * each, correct))
    bound, guesses, correct = max(tries)
    return {
        "canaries": len(ranked),
        "guesses": guesses,
        "correct": correct,
        "epsilon_lower_bound": bound,
        "delta": delta,
        "confidence": CONFIDENCE,
    }
