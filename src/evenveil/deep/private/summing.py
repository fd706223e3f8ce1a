"""A batch's gradients, a few examples at a time, in the form that the privacy package sums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenveil._base import Floats, Ints
from evenveil.deep.private.apart import DivergedError
from evenveil.deep.private.batches import Examples
from evenveil.deep.private.clipping import Flat
from evenveil.deep.private.engines import OneByOne, PerExample, Totals


@dataclass
class Chunk:
    places: Ints
    norms: Floats
    weights: Floats
    tallies: Sequence[Floats]
    found: PerExample
    totals: list[Any]

    def add(self, weights: Floats) -> None:
        self.found.add_to(self.totals, weights)
        self.found.pieces.clear()  # or they would be held while the next chunk runs


class Summing:
    """An example on which the module raises an error adds nothing, like one that gives NaN, so no
    row decides whether training succeeds."""

    def __init__(
        self, engine: OneByOne, chunk: int, examples: Examples, rule: Flat, groups: Ints
    ) -> None:
        self.engine, self.rule, self.totals = engine, rule, Totals(engine.parameters)
        self._plain = OneByOne(engine.objective)
        self._chunk, self._examples, self._groups = chunk, examples, groups

    def parts(self, rows: Ints) -> Iterator[Chunk]:
        self.totals.flat.zero_()
        size = -(-len(rows) // (-(-len(rows) // self._chunk) or 1)) or 1
        for start in range(0, len(rows), size):
            yield from self._tried(rows, np.arange(start, min(start + size, len(rows))))

    def _tried(self, rows: Ints, places: Ints) -> Iterator[Chunk]:
        """Split what fails. An example by itself gets a plain pass, which can do the most."""
        engine, parts = self.engine if len(places) > 1 else self._plain, list[Ints]()
        try:
            found = engine(self._examples(rows[places]), len(places))
        except DivergedError as error:
            found, parts = None, error.parts
        except Exception:  # whatever it is, its message may quote the row
            found = None
        if found is None:
            if len(places) > 1:
                for part in parts if len(parts) > 1 else np.array_split(np.arange(len(places)), 2):
                    yield from self._tried(rows, places[part])
            return
        norms, groups, rule = found.norms(), self._groups[rows[places]], self.rule
        tallies = [found.tally.cpu().numpy()] if found.tally.shape[1] else []
        if rule.width:
            cells = rule.cells(norms, found.losses.cpu().numpy(), groups)
            tallies.append(cells[:, None] == np.arange(rule.width))
        weights = rule.weights(norms, groups)
        yield Chunk(places, norms, weights, tallies, found, self.totals.views)

    def total(self) -> Floats:
        total = np.asarray(self.totals.flat.cpu().numpy().astype(np.float64))
        self.totals.flat.zero_()
        return total
