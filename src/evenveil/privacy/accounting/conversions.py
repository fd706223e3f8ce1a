"""What an (ε, δ) means, and what it becomes under other assumptions."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from evenveil._base import InputError, listing
from evenveil.privacy.accounting.gdp import check_amounts, check_range

_NEIGHBOURS = ("add-remove", "replace", "attribute")


def attacker_recall(epsilon: float, delta: float = 0.0, *, false_positive_rate: float) -> float:
    """Bound the share of members that an attack finds, if it accuses this share of the others.

    The bound is tight (Kairouz, Oh and Viswanath 2015). That share is the `false_positive_rate`.
    """
    check_amounts(epsilon, delta)
    check_range("false_positive_rate", false_positive_rate, 0, 1)
    rising = delta + math.exp(min(epsilon, 700)) * false_positive_rate
    return min(1.0, rising, 1 - math.exp(-epsilon) * (1 - delta - false_positive_rate))


def group_privacy(epsilon: float, delta: float = 0.0, *, size: int) -> tuple[float, float]:
    """Return the (ε, δ) that covers `size` units at once, such as a household.

    A δ of 1 means that nothing is left of the guarantee.
    """
    check_amounts(epsilon, delta)
    check_range("size", size, 1, 1e12, whole=True)
    if not delta or not epsilon:
        return size * epsilon, min(size * delta, 1.0)
    # δ(1 + exp(ε) + ... + exp((size - 1)ε)), without overflow
    growth = (size - 1) * epsilon + math.log(math.expm1(-size * epsilon) / math.expm1(-epsilon))
    return size * epsilon, math.exp(min(math.log(delta) + growth, 0.0))


def subsampled_privacy(
    epsilon: float, delta: float = 0.0, *, sampling_rate: float
) -> tuple[float, float]:
    """Return the (ε, δ) of a release made from a secret sample (Balle, Barthe and Gaboardi 2018).

    Each unit must join independently with probability `sampling_rate`, for add-or-remove
    neighbours. If groups are sampled at different rates, give the highest.
    """
    check_amounts(epsilon, delta)
    check_range("sampling_rate", sampling_rate, 0, 1)
    if epsilon > 700 and sampling_rate:
        return epsilon + math.log(sampling_rate + math.exp(-700)), sampling_rate * delta
    return math.log1p(sampling_rate * math.expm1(min(epsilon, 700))), sampling_rate * delta


def convert_neighbours(
    epsilon: float, delta: float = 0.0, *, source: str, target: str
) -> tuple[float, float]:
    """Restate an (ε, δ) for another meaning of "neighbouring tables".

    They are "add-remove" (one row more or less), "replace" (one row changed) and "attribute" (one
    row's sensitive value changed). Each implies those after it, and none those before it. `source`
    is the meaning that it has, and `target` the one that is wanted.
    """
    check_amounts(epsilon, delta)
    if source not in _NEIGHBOURS or target not in _NEIGHBOURS:
        raise InputError(f"source and target must each be one of {listing(_NEIGHBOURS)}.")
    if _NEIGHBOURS.index(target) < _NEIGHBOURS.index(source):
        exposed = "the number of rows" if source == "replace" else "every other column"
        raise InputError(
            f"A guarantee for {source!r} neighbours gives none for {target!r} neighbours: "
            f"the release may show {exposed} exactly."
        )
    if source == "add-remove" != target:
        return group_privacy(epsilon, delta, size=2)
    return epsilon, delta


def lipschitz_epsilon(
    mechanism: Callable[[Sequence[Hashable]], Mapping[Hashable, float]],
    databases: Iterable[Sequence[Hashable]],
) -> float:
    """Return the least ε for which `mechanism` treats similar `databases` similarly.

    `mechanism` maps a database, which is a sequence of rows, to the probability of each output.
    The result is the largest |ln(P[y | u] / P[y | v])| / |u △ v|, where △ counts the rows that
    must be added or removed. That is individual fairness with databases as the individuals (Dwork,
    Hardt, Pitassi, Reingold and Zemel 2012), and over all databases it is ε-DP. It says nothing of
    how a classifier treats similar people.
    """
    laws = [(Counter(database), mechanism(database)) for database in databases]
    for _, law in laws:
        if min(law.values(), default=0) < 0 or not math.isclose(math.fsum(law.values()), 1):
            raise InputError("The mechanism must return probabilities that add up to 1.")
    worst = 0.0
    for (rows, law), (other_rows, other) in itertools.permutations(laws, 2):
        distance = (rows - other_rows).total() + (other_rows - rows).total()
        for output, chance in law.items():
            rival = other.get(output, 0.0)
            if chance > rival * (1 + 1e-12):
                ratio = math.log(chance / rival) / distance if rival and distance else math.inf
                worst = max(worst, ratio)
    return worst
