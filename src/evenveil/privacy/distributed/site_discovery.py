"""What one site can name of its own table, and how the findings of several are merged.

Privacy argument. A site reads its rows only through `Accountant.histograms` and
`Accountant.select_partitions`, with all of the noise, so its findings can be published. No name
leaves it in any other way: a word that is rare at every site is never named, however many hold it.
Merging is post-processing.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from evenveil.privacy import allocation
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.discovery.columns import (
    FIRST_WORD,
    STEP,
    ColumnHistogram,
    coarse_codes,
    from_coarse_codes,
    from_schema,
    naming_floor,
)
from evenveil.privacy.discovery.domains import count_rows, discover_notation, frequent_values
from evenveil.tables.cells import clean, keys_of
from evenveil.tables.notation import Notation
from evenveil.tables.schema import Column, Schema
from evenveil.tables.table import Table


@dataclass(frozen=True)
class NamedValues:
    """The `words` of a column, and its `magnitudes` as codes of a first count, that many rows hold.

    `counts` are their noisy numbers of rows, in that order.
    """

    words: tuple[str, ...]
    magnitudes: tuple[int, ...]
    counts: tuple[float, ...]

    def __post_init__(self) -> None:
        is_valid = len(self.counts) == len(self.words) + len(self.magnitudes)
        is_valid &= all(0 <= code < FIRST_WORD for code in self.magnitudes)
        is_valid &= all(0 < count < 1e12 for count in self.counts)
        if not is_valid or (self.words and "" in keys_of(self.words)):
            raise ValueError("the values do not fit their counts")


@dataclass(frozen=True)
class SiteDomains:
    """What a site found in the `domains` and the `features` that the schema leaves open."""

    notation: Notation
    domains: tuple[NamedValues, ...]
    features: tuple[NamedValues, ...]


@dataclass(frozen=True)
class SiteDiscovery:
    """What the sites must look for. `domains` names the target and the sensitive columns."""

    domains: Sequence[str]
    features: Sequence[str]
    schema: Schema

    @property
    def columns(self) -> list[Column]:
        return [replace(self.schema.column(name), name=name) for name in self.features]

    @property
    def open_domains(self) -> list[str]:
        return [name for name in self.domains if not self.schema.column(name).categories]

    @property
    def open_features(self) -> list[Column]:
        return [column for column in self.columns if from_schema(column, 1.0) is None]

    @property
    def cost(self) -> tuple[float, float]:
        """The share that `run` spends, and its part of the δ for names."""
        domains, features = bool(self.open_domains), bool(self.open_features)
        voting = not (self.schema.notation.decimal and self.schema.notation.dates)
        share = (
            allocation.SITE_NOTATION * voting
            + allocation.SITE_DOMAINS * domains
            + (allocation.ROWS + allocation.SITE_COLUMNS) * features
        )
        return share, allocation.DELTA_DOMAINS * domains + allocation.DELTA_COLUMNS * features

    def run(self, budget: GaussianAccountant, table: Table) -> SiteDomains:
        """Look at one site's admitted rows. The shares are fixed, so its size tells nothing."""
        known = self.schema.notation
        notation = discover_notation(budget, table, self.features, known, 1.0)
        columns = [table[name] for name in self.open_domains]
        domains = [
            NamedValues(tuple(found), (), tuple(found.values()))
            for found in frequent_values(
                budget, columns, 1.0, allocation.SITE_DOMAINS, allocation.DELTA_DOMAINS
            )
        ]
        features = []
        if cells := [clean(table[column.name], notation) for column in self.open_features]:
            rows = count_rows(budget, table)
            coded = [coarse_codes(column) for column in cells]
            named = budget.select_partitions(
                STEP, allocation.SITE_COLUMNS, allocation.DELTA_COLUMNS, coded, naming_floor(rows)
            )
            for column, found in zip(cells, named.found, strict=True):
                words = {column.words[c - FIRST_WORD]: found[c] for c in found if c >= FIRST_WORD}
                codes = {code: count for code, count in found.items() if code < FIRST_WORD}
                counts = (*words.values(), *codes.values())
                features.append(NamedValues(tuple(words), tuple(codes), counts))
        return SiteDomains(notation, tuple(domains), tuple(features))

    def fits(self, findings: SiteDomains) -> bool:
        found = (len(findings.domains), len(findings.features))
        return found == (len(self.open_domains), len(self.open_features))

    def merged_domains(self, findings: Sequence[SiteDomains]) -> dict[str, dict[str, float]]:
        return {
            name: _merged_words([found.domains[place] for found in findings])
            for place, name in enumerate(self.open_domains)
        }

    def merged_histograms(
        self, findings: Sequence[SiteDomains], rows: float
    ) -> list[ColumnHistogram | None]:
        """Sketch each feature, or give None where no site could name anything."""
        histograms = {column.name: from_schema(column, rows) for column in self.columns}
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
            histograms[column.name] = from_coarse_codes(
                column, pl.Series(list(words), dtype=pl.String), scaled
            )
        return list(histograms.values())


def merged_notation(findings: Sequence[SiteDomains]) -> Notation:
    """Return what most sites settled on. Each goes on reading its own rows in its own way."""

    def commonest(votes: list[str | None]) -> str | None:
        return next((vote for vote, _ in Counter(votes).most_common() if vote), None)

    return Notation(
        commonest([found.notation.decimal for found in findings]),
        commonest([found.notation.dates for found in findings]),
    )


def _merged_words(parts: Sequence[NamedValues]) -> dict[str, float]:
    """Add up the counts of each word under the spelling with the most rows, commonest first."""
    pairs = [pair for part in parts for pair in zip(part.words, part.counts, strict=False)]
    pairs.sort(key=lambda pair: -pair[1])
    spelling: dict[str, str] = {}
    counts: dict[str, float] = {}
    for key, (word, count) in zip(keys_of([word for word, _ in pairs]), pairs, strict=True):
        word = spelling.setdefault(key, word)
        counts[word] = counts.get(word, 0.0) + count
    return dict(sorted(counts.items(), key=lambda pair: -pair[1]))
