"""One release over rows that several parties hold, with its noise drawn once.

Every party runs the same program on its own rows. Where a mechanism would add up rows, the party
sends its exact sum to a coordinator, who adds the parties' sums, draws the noise, and gives all of
them the same answer. A private program's course depends on released values alone, so the parties
keep in step and end with the same result.

Privacy argument. Counts and clipped sums add up over any split of the rows, so each mechanism gets
just the input that it would on one machine, and its result is the same. A person's rows must all
lie with one party, which caps them. The parties and the coordinator see exact sums: they, and the
network between them, are as trusted as the one machine would be.

A party whose machine is lost starts again on another, and is given the answers so far from the
coordinator's record. So no step's noise is drawn twice, and nothing is released twice. It has the
same key to its secret coins, so it keeps the same rows of each person, and the run ends as it would
have. The key is held in memory for that run only, and no noise comes from it.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.privacy.noise import Noise, new_key
from evenveil.tables.cells import BLANK, Keys, lookup
from evenveil.tables.schema import Schema

TRUSTED = "whoever runs evenveil, the Dask cluster or the network between its machines"


@dataclass(frozen=True)
class NoiseRequest:
    """What a party needs done with all parties' `values`, at a `scale` that they agree on."""

    kind: str
    values: Any
    scale: float = 0.0


Ask = Callable[[NoiseRequest], Any]


class Coordinator:
    """Making one charges the ledger. It alone draws the noise."""

    def __init__(self, privacy: PrivacyConfig, purpose: str, schema: Schema) -> None:
        self._noise = privacy.charge(purpose, schema, GaussianAccountant.gaussian_cost(privacy))
        self.privacy = replace(privacy, ledger=None)

    def coin_keys(self, parties: int) -> tuple[int, ...]:
        """Return a new key for each party's secret choices among its own rows."""
        return tuple(new_key() for _ in range(parties))

    def answer(self, requests: Sequence[NoiseRequest]) -> Any:
        kind, scale = requests[0].kind, max(request.scale for request in requests)
        if any(r.kind != kind or not math.isclose(r.scale, scale) for r in requests):
            raise RuntimeError("The parties are out of step.")
        values = [request.values for request in requests]
        answers: dict[str, Callable[[], Any]] = {
            "totals": lambda: [
                functools.reduce(_padded_sum, own) for own in zip(*values, strict=True)
            ],
            "counts": lambda: sum(values) + self._noise.rounded_gaussian(scale, len(values[0])),
            "largest": lambda: np.max(values, axis=0),
            "names": lambda: sorted(set().union(*values)),
            "whole": lambda: self._noise.rounded_gaussian(scale, values[0]),
            "blur": lambda: self._noise.add_float_gaussian(np.sum(values, axis=0), scale),
            "softmax": lambda: self._noise.gumbel_max(values[0], scale),
        }
        return answers[kind]()


def _padded_sum(first: Any, second: Any) -> Any:
    size = max(len(first), len(second))
    return np.pad(first, (0, size - len(first))) + np.pad(second, (0, size - len(second)))


class _Relay(Noise):
    """Has the coordinator draw. Only choices among the party's own rows are drawn here."""

    def __init__(self, privacy: PrivacyConfig, ask: Ask, key: int) -> None:
        super().__init__(privacy.noise)
        self.rekey(key)
        self._ask = ask

    def rounded_gaussian(self, sigma: float, size: int) -> Ints:
        return np.asarray(self._ask(NoiseRequest("whole", size, sigma)))

    def add_float_gaussian(self, values: Floats, sigma: float) -> Floats:
        return np.array(self._ask(NoiseRequest("blur", values, sigma)))

    def gumbel_max(self, scores: Sequence[float], temperature: float) -> int:
        return int(self._ask(NoiseRequest("softmax", scores, temperature)))


class PartyAccountant(GaussianAccountant):
    """The budget of one of several `parties`, made from `Coordinator.privacy`.

    It serves programs that read rows only through `histograms`, `select_partitions` on
    `align_codes` names, `clipped_sum` and `worst_pairs`. What the other mechanisms are given need
    not add up.
    """

    def __init__(
        self, privacy: PrivacyConfig, schema: Schema, parties: int, ask: Ask, key: int
    ) -> None:
        super().__init__(privacy, "", schema)
        self._noise, self._ask, self._parties = _Relay(privacy, ask, key), ask, parties

    def align_codes(self, read: Keys, floor: int) -> Keys:
        """Share only the names that could reach the floor: some party has its part of that."""
        held = np.bincount(read.codes[read.codes >= 0], minlength=len(read.names))
        common = read.names.filter(held * self._parties >= floor).to_list()
        names = self._ask(NoiseRequest("names", common))
        places = lookup(read.names, names)
        recoded = np.append(np.where(places < len(names), places, BLANK), [BLANK])
        codes = np.where(read.codes >= 0, recoded[np.maximum(read.codes, BLANK)], read.codes)
        return Keys(codes, pl.Series(names, dtype=pl.String))

    def histograms(self, name: str, share: float, columns: Sequence[tuple[Ints, int]]) -> Noisy:
        """Have all of them added up and given their noise in one round."""
        scale = self._spend(name, self._COUNTS, share, math.sqrt(len(columns)))
        own = [GaussianAccountant._tally(self, codes, size) for codes, size in columns]
        noisy = self._ask(NoiseRequest("counts", np.concatenate(own), scale)).astype(np.float64)
        ends = np.cumsum([size for _, size in columns])
        return Noisy(np.split(noisy, ends[:-1]), self._count_deviation(scale))

    def worst_pairs(
        self,
        name: str,
        share: float,
        columns: Sequence[Ints],
        handicaps: Mapping[tuple[int, int], float],
        weights: Floats,
        clip: float,
        most: int,
    ) -> list[tuple[int, int]]:
        """A row of no weight gives every party's cross tables the same shape."""
        largest = self._ask(
            NoiseRequest("largest", [int(codes.max(initial=0)) for codes in columns])
        )
        padded = [np.append(codes, [last]) for codes, last in zip(columns, largest, strict=True)]
        return super().worst_pairs(
            name, share, padded, handicaps, np.append(weights, 0), clip, most
        )

    def perturb(self, *arguments: Any, **options: Any) -> Any:
        raise RuntimeError("These values may not add up over parties.")

    def guarantee(self, protected: Sequence[str]) -> Guarantee | NoGuarantee:
        promise = super().guarantee(protected)
        return replace(promise, trusted=TRUSTED) if isinstance(promise, Guarantee) else promise

    def _tally(self, codes: Ints, size: int | None = None) -> Ints:
        return np.asarray(self._ask(NoiseRequest("totals", [super()._tally(codes, size)]))[0])

    def _pooled(self, sums: list[Floats]) -> list[Floats]:
        return list(self._ask(NoiseRequest("totals", sums)))
