"""What a study is: claims that are fixed beforehand, and what one seed measures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from evenveil.privacy.noise import InsecureSeed
from evenveil.studies.people import Figures, People

Arms = dict[str, Figures]

SECONDS = "Seconds"


@dataclass(frozen=True)
class Claim:
    """In the mean over seeds, the `figure` of `arm` less that of `baseline` is on this `side` of
    `bar`."""

    text: str
    figure: str
    arm: str
    side: Literal["above", "below"]
    baseline: str
    bar: float = 0.0


class Trial:
    """One seed. Its splits, made-up rows and noise all follow from that number."""

    def __init__(self, seed: int, people: People | None = None, rows: int = 0) -> None:
        self.seed, self.rng, self.notes = seed, np.random.default_rng(seed), list[str]()
        self._people, self._rows = people, rows

    def noise(self) -> InsecureSeed:
        """Return repeatable noise that no other call shares."""
        return InsecureSeed(int(self.rng.integers(2**31)))

    def split(self) -> tuple[People, People]:
        """Draw this seed's training and test rows from the table."""
        assert self._people is not None
        return self._people.split(self.rng, self._rows)


@dataclass(frozen=True)
class Study:
    """The catalogue has its name, its papers and its finding.

    Parameters
    ----------
    rows
        The most rows of the table that a seed uses, or 0 if the study makes up its own data.
    needs
        A module that it cannot do without, and the extra that brings it.
    remarks
        Columns of words for its table, each by arm.
    """

    measure: Callable[[Trial], Arms]
    claims: tuple[Claim, ...]
    setup: str
    departures: str
    rows: int = 0
    seeds: int = 10
    needs: tuple[str, str] | None = None
    remarks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def at(epsilon: float | None) -> str:
    """Name the arm with this budget."""
    return "No privacy" if epsilon is None else f"ε = {epsilon:g}"
