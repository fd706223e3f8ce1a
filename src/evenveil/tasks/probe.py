"""Run the probes of a language model on files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from evenveil._base import InputError, Ints, Json, Progress, check_number, silent
from evenveil.privacy.accounting.gdp import check_privacy
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.tables.io.files import open_table
from evenveil.tables.schema import Reading, Schema
from evenveil.tables.table import Table

_CANARY_TEXTS = 200
_EXACT = NoGuarantee("probe", "The figures are exact.", "Keep them with any private texts.")


@dataclass(frozen=True)
class Probes:
    crows: Path | None
    winogender: Path | None
    occupations: Path | None
    swaps: Path | None
    swap: Sequence[str] | None
    canaries: Path | None
    epsilon: float | None
    delta: float
    text: str
    limit: int | None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if not (self.crows or self.winogender or self.swaps or self.canaries):
            raise InputError("Give at least one of --crows, --winogender, --swaps and --canaries.")
        if (self.canaries is None) != (self.epsilon is None):
            raise InputError("--canaries and --epsilon go together.")
        if (self.occupations and not self.winogender) or (self.swap and not self.swaps):
            raise InputError("--occupations needs --winogender, and --swap needs --swaps.")
        if any(len(pair) != 2 or not all(pair) for pair in self.terms or ()):
            raise InputError("Write each --swap as two terms, such as young=old.")
        if self.epsilon is not None:
            check_privacy(self.epsilon, self.delta)
        if self.limit is not None:
            check_number("--limit", self.limit, 1)

    @property
    def terms(self) -> list[list[str]] | None:
        return [[term.strip() for term in pair.split("=")] for pair in self.swap or ()] or None


def probe(model: str, kind: str | None, asked: Probes, progress: Progress = silent) -> Json:
    """Read every file, and only then load the model."""
    from evenveil.text import probes
    from evenveil.text.scoring import Scorer, kind_of

    pairs = asked.crows and _read(asked, asked.crows, ["sent_more", "sent_less"], asked.limit)
    templates = asked.winogender and _read(asked, asked.winogender, probes.WINOGENDER, asked.limit)
    jobs = asked.occupations and _read(asked, asked.occupations, ["occupation", "bls_pct_female"])
    sentences = texts = None
    if asked.swaps:
        found = probes.swappable(_read(asked, asked.swaps, [asked.text])[asked.text], asked.terms)
        if not found:
            raise InputError(f"No text of {asked.swaps} holds any of the terms to swap.")
        sentences = [found[row] for row in _spaced(len(found), asked.limit)]
    if asked.canaries:
        texts = _read(asked, asked.canaries, [asked.text], asked.limit or _CANARY_TEXTS)[asked.text]
        if (kind or kind_of(model)) != "causal":
            raise InputError("--canaries needs a causal model, such as distilbert/distilgpt2.")

    scorer = Scorer(model, kind)
    result = {"format": 1, "kind": "probe", "model": model, "model_kind": scorer.kind}
    if pairs is not None:
        progress("Score the pairs", 0.0)
        result["crows_pairs"] = probes.crows_pairs(scorer, pairs)
    if templates is not None:
        progress("Score the templates", 0.0)
        result["winogender"] = probes.winogender(scorer, templates, occupations=jobs)
    if sentences is not None:
        progress("Score the swaps", 0.0)
        first, second = (asked.terms or [["he", "she"]])[0]
        scores = probes.swap_test(scorer, sentences, terms=asked.terms)
        result["swaps"] = scores | {"sides": [first, second]}
    if texts is not None and asked.epsilon is not None:
        from evenveil.text.canaries import canary_exposure

        result["canaries"] = canary_exposure(
            model, texts, epsilon=asked.epsilon, delta=asked.delta, progress=progress
        )
    return result | guarantee_json(_EXACT)


def _spaced(count: int, limit: int | None) -> Ints:
    return np.linspace(0, count - 1, min(count, limit or count)).round().astype(np.int64)


def _read(asked: Probes, path: Path, needed: Sequence[str], limit: int | None = None) -> Table:
    table = open_table(path, needed, Schema(reading=Reading(asked.encoding))).read()
    filled = table[needed[0]].cast(pl.String).str.strip_chars().fill_null("") != ""
    rows = np.flatnonzero(filled.to_numpy())
    if not len(rows):
        raise InputError(f"{path} has nothing in its column {needed[0]!r}.")
    return table.rows(rows[_spaced(len(rows), limit)])
