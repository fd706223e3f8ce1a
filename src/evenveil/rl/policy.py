"""What every policy shares: its random draws, its guarantee, and stopping and resuming."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from evenveil._base import Floats, InputError, check_number, listing
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.mechanisms.continual import RunningSum
from evenveil.store.stateful import Stateful

MAX_ENTRIES = 10**7
_EXACT = NoGuarantee(
    "policy",
    "The policy learns exactly from each reward, and its later choices show that.",
    "Use one of the private policies of evenveil.rl.",
)


@dataclass(frozen=True)
class Memory:
    """A policy's arrays by name, its generator, and the policy that it wraps."""

    guarantee: Guarantee | NoGuarantee
    names: tuple[str, ...]
    arrays: tuple[Floats, ...]
    generator: str
    wrapped: Any


class Policy(Stateful):
    """It keeps all that it learns in the attributes that `_KEPT` names, whose sizes are fixed.

    Those names are part of the model file.
    """

    _state: Memory
    _KEPT: ClassVar[tuple[str, ...]] = ()
    _sum: RunningSum | None = None
    learner: Any = None

    def __init__(self, random_state: int | None) -> None:
        if random_state is not None:
            check_number("random_state", random_state, 0)
        self.random_state = random_state
        # A simulation that is given the same seed must not draw the same numbers.
        self._random = np.random.default_rng(np.random.SeedSequence(random_state, spawn_key=(7,)))
        self.guarantee_: Guarantee | NoGuarantee = _EXACT

    @property  # type: ignore[no-redef]
    def _state(self) -> Memory:
        held = {name: np.atleast_1d(getattr(self, name)).astype(np.float64) for name in self._KEPT}
        held |= {} if self._sum is None else {"sum": self._sum.kept()}
        generator = json.dumps(self._random.bit_generator.state)
        return Memory(self.guarantee_, tuple(held), tuple(held.values()), generator, self.learner)

    def _adopt(self, state: Any) -> Self:
        held = dict(zip(state.names, state.arrays, strict=True))
        for name in self._KEPT:
            fresh = getattr(self, name)
            array = held[name].reshape(np.shape(fresh))
            setattr(self, name, array if array.ndim else type(fresh)(array))
        if self._sum is not None:
            self._sum.resume(held["sum"])
        if type(state.wrapped) is not type(self.learner):
            raise ValueError("the policy wraps something else than its settings say")
        self._random.bit_generator.state = json.loads(state.generator)
        own, said = self.guarantee_, state.guarantee
        if own and said and (own.epsilon > said.epsilon or own.delta > said.delta):
            # A setting was changed before the save, and later rounds get the noise it asks for.
            said = replace(
                own, epsilon=max(own.epsilon, said.epsilon), delta=max(own.delta, said.delta)
            )
        self.guarantee_, self.learner = said, state.wrapped
        return self

    def _protect(self, running: RunningSum) -> RunningSum:
        self._sum, self.guarantee_ = running, running.guarantee
        return running


class Names:
    """A public list of arms, groups or contexts: the given names, or so many numbers from 0."""

    def __init__(self, what: str, given: Any, most: int = 100_000) -> None:
        if not hasattr(given, "__len__") or isinstance(given, str):
            given = range(int(check_number(what, given, 1, most)))
        self._what, self.names = what, [n.item() if hasattr(n, "item") else n for n in given]
        self.places = {name: place for place, name in enumerate(self.names)}
        if not 0 < len(self.places) == len(self.names) <= most:
            raise InputError(f"{what} must list from 1 to {most:,} different names.")

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: Any) -> int:
        try:
            return self.places[name]
        except (KeyError, TypeError):
            known = listing(map(str, self.names))
            raise InputError(f"{name!r} is not one of the {self._what}: {known}.") from None


def shares_of(what: str, given: Any, total: float = 1.0) -> tuple[Names, Floats]:
    """Read a list of shares, or a mapping from names to shares, that add up to at most `total`."""
    if not hasattr(given, "__len__") or isinstance(given, str) or not len(given):
        raise InputError(f"{what} must be a list of shares, or map each name to its share.")
    named = (
        given if isinstance(given, Mapping) or hasattr(given, "items") else dict(enumerate(given))
    )
    shares = np.array([check_number(f"Each of the {what}", s, 0.0, 1.0) for _, s in named.items()])
    if shares.sum() > total + 1e-12:
        raise InputError(f"The {what} add up to {shares.sum():.6g}, which is more than {total:g}.")
    return Names("arms" if what == "quotas" else what, list(named.keys())), shares


def zeros(*shape: int) -> Floats:
    """Make room for what a policy learns, unless its settings ask for too much."""
    if np.prod(shape, dtype=float) > MAX_ENTRIES:
        raise InputError(f"A table of {shape} is too large; the limit is {MAX_ENTRIES:,} entries.")
    return np.zeros(shape)


def numbers(what: str, given: Any, *shape: int, finite: bool = True) -> Floats:
    """Read an array of this shape, in which -1 stands for any size."""
    try:
        array = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    fits = array.ndim == len(shape) and all(n in (-1, m) for n, m in zip(shape, array.shape))  # noqa: B905
    if not (fits and array.size and (not finite or np.abs(array).max() < 1e50)):
        wanted = " by ".join("some" if size < 0 else str(size) for size in shape)
        raise InputError(f"{what} must be {wanted} finite numbers.")
    return array


def draw(chances: Floats, random: np.random.Generator) -> int:
    ends = chances.cumsum()
    return int(ends.searchsorted(random.random() * ends[-1], "right"))


def among_best(scores: Floats) -> Floats:
    """Share the probability evenly among the highest scores of each row."""
    best = scores == scores.max(axis=-1, keepdims=True)
    return np.asarray(best / best.sum(axis=-1, keepdims=True))


def hoeffding(counts: Floats, risk: float) -> Floats:
    """Return how far a mean of so many values in [0, 1] may be off: at every count at once, and
    for every entry, except with probability `risk`."""
    seen = np.maximum(counts, 1e-9)
    return np.asarray(
        np.sqrt(np.log((np.pi * (seen + 1)) ** 2 * counts.size / 3 / risk) / 2 / seen)
    )


class Rewards:
    """Maps the rewards of a public range to [0, 1]. A private policy clips what another refuses."""

    def __init__(self, span: Any) -> None:
        self.low, self.high = map(float, numbers("reward_range", span, 2))
        if self.low >= self.high:
            raise InputError("reward_range must be a pair of rising numbers.")

    @property
    def zero(self) -> float:
        """What no reward is scaled to. An episode that has ended earns it for ever, so an agent
        that counts such an episode as 0 must take this off every reward."""
        return -self.low / (self.high - self.low)

    def values(self, discount: float) -> tuple[float, float]:
        """Bound the discounted sums of rewards from which `zero` has been taken."""
        return min(-self.zero, 0.0) / (1 - discount), max(1 - self.zero, 0.0) / (1 - discount)

    def read(self, reward: Any, clip: bool) -> float:
        try:
            scaled = (float(reward) - self.low) / (self.high - self.low)
        except (TypeError, ValueError, OverflowError):
            scaled = np.nan
        if 0 <= scaled <= 1:
            return scaled
        if not clip:
            raise InputError(
                f"A reward must be a number from {self.low:g} to {self.high:g}, not {reward!r}. "
                "See reward_range."
            )
        return float(scaled > 1)
