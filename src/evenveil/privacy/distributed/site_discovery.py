"""What one site can name of its own table, and how the findings of several are merged.

Privacy argument. A site reads its rows only through `Spending.histograms` and `Spending.frequent`,
with all of the noise, so its findings can be published. No name leaves it in any other way: a word
that is rare at every site is never named, however many hold it. Merging is post-processing.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.discovery.columns import (
    FIRST_WORD,
    STEP,
    Sketch,
    first_look,
    from_first_look,
    from_schema,
)
from evenveil.privacy.discovery.domains import count_rows, discover_notation, frequent_values
from evenveil.tables.cells import clean, keys_of
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table

_NOTATION, _ROWS, _OUTLINE, _COLUMNS = 0.01, 0.005, 0.05, 0.15


@dataclass(frozen=True)
class Named:
    """The `words` of a column, and its `magnitudes` as codes of a first look, that many rows hold.

    `counts` are their noisy numbers of rows, in that order.
    """

    words: tuple[str, ...]
    magnitudes: tuple[int, ...]
    counts: tuple[float, ...]

    def __post_init__(self) -> None:
        sound = len(self.counts) == len(self.words) + len(self.magnitudes)
        sound &= all(0 <= code < FIRST_WORD for code in self.magnitudes)
        sound &= all(0 < count < 1e12 for count in self.counts)
        if not sound or (self.words and "" in keys_of(self.words)):
            raise ValueError("the values do not fit their counts")


@dataclass(frozen=True)
class Findings:
    """What a site found in the `outline` and the `features` that the schema leaves open."""

    notation: Notation
    outline: tuple[Named, ...]
    features: tuple[Named, ...]


@dataclass(frozen=True)
class Search:
    """What the sites must look for. `outline` names the target and the sensitive columns."""

    outline: Sequence[str]
    features: Sequence[str]
    schema: Schema

    @property
    def columns(self) -> list[Column]:
        return [replace(self.schema.column(name), name=name) for name in self.features]

    @property
    def open_outline(self) -> list[str]:
        return [name for name in self.outline if not self.schema.column(name).categories]

    @property
    def open_features(self) -> list[Column]:
        return [column for column in self.columns if from_schema(column, 1.0) is None]

    @property
    def cost(self) -> tuple[float, float]:
        """The share that `run` spends, and its part of the δ for names."""
        outline, features = bool(self.open_outline), bool(self.open_features)
        voting = not (self.schema.notation.decimal and self.schema.notation.dates)
        share = _NOTATION * voting + _OUTLINE * outline + (_ROWS + _COLUMNS) * features
        return share, 0.3 * outline + 0.7 * features

    def run(self, budget: Budget, table: Table) -> Findings:
        """Look at one site's admitted rows. The shares are fixed, so its size tells nothing."""
        known = self.schema.notation
        notation = discover_notation(budget, table, self.features, known, 1.0)
        columns = [table[name] for name in self.open_outline]
        outline = [
            Named(tuple(found), (), tuple(found.values()))
            for found in frequent_values(budget, columns, 1.0, _OUTLINE, 0.3)
        ]
        features = []
        if cells := [clean(table[column.name], notation) for column in self.open_features]:
            rows = count_rows(budget, table)
            looks = [first_look(column) for column in cells]
            named = budget.frequent(STEP, _COLUMNS, 0.7, looks, 1 + int(rows / 2000))
            for column, found in zip(cells, named.found, strict=True):
                words = {column.words[c - FIRST_WORD]: found[c] for c in found if c >= FIRST_WORD}
                codes = {code: count for code, count in found.items() if code < FIRST_WORD}
                counts = (*words.values(), *codes.values())
                features.append(Named(tuple(words), tuple(codes), counts))
        return Findings(notation, tuple(outline), tuple(features))

    def fits(self, findings: Findings) -> bool:
        found = (len(findings.outline), len(findings.features))
        return found == (len(self.open_outline), len(self.open_features))

    def merged_outline(self, findings: Sequence[Findings]) -> dict[str, dict[str, float]]:
        return {
            name: _merged_words([found.outline[place] for found in findings])
            for place, name in enumerate(self.open_outline)
        }

    def merged_sketches(self, findings: Sequence[Findings], rows: float) -> list[Sketch | None]:
        """Sketch each feature, or give None where no site could name anything."""
        sketches = {column.name: from_schema(column, rows) for column in self.columns}
        for place, column in enumerate(self.open_features):
            parts = [found.features[place] for found in findings]
            words = _merged_words(parts)
            codes = dict(enumerate(words.values(), FIRST_WORD))
            for part in parts:
                for code, count in zip(
                    part.magnitudes, part.counts[len(part.words) :], strict=True
                ):
                    codes[code] = codes.get(code, 0.0) + count
            # The sites that named nothing hold rows too.
            scale = max(rows / max(sum(codes.values()), 1.0), 1.0)
            scaled = {code: count * scale for code, count in codes.items()}
            sketches[column.name] = from_first_look(
                column, pl.Series(list(words), dtype=pl.String), scaled
            )
        return list(sketches.values())


def merged_notation(findings: Sequence[Findings]) -> Notation:
    """Return what most sites settled on. Each goes on reading its own rows in its own way."""

    def commonest(votes: list[str | None]) -> str | None:
        return next((vote for vote, _ in Counter(votes).most_common() if vote), None)

    return Notation(
        commonest([found.notation.decimal for found in findings]),
        commonest([found.notation.dates for found in findings]),
    )


def _merged_words(parts: Sequence[Named]) -> dict[str, float]:
    """Add up the counts of each word under the spelling with the most rows, commonest first."""
    pairs = [pair for part in parts for pair in zip(part.words, part.counts, strict=False)]
    pairs.sort(key=lambda pair: -pair[1])
    spelling: dict[str, str] = {}
    counts: dict[str, float] = {}
    for key, (word, count) in zip(keys_of([word for word, _ in pairs]), pairs, strict=True):
        word = spelling.setdefault(key, word)
        counts[word] = counts.get(word, 0.0) + count
    return dict(sorted(counts.items(), key=lambda pair: -pair[1]))
