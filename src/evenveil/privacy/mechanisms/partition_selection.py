"""Name the common values of a column with no δ at all.

Privacy argument. A first histogram counts the rows in public hash buckets. For each bucket that
stands clear of the noise, the exponential mechanism then picks among all byte strings: a string's
chance is a public prior times exp(its rows / T). A row adds 1 to one string of one bucket, so the
swing is 1. Any string can come out whether or not a row holds it, which is why no δ is needed.
Strings that do not belong in their bucket are then thrown away, as post-processing.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from evenveil._base import Floats, Ints
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import CHOICE, Accountant
from evenveil.privacy.noise import Noise
from evenveil.tables.cells import keys_of, spellings

_BUCKETS = 4_096
_CLEAR = 10.0  # Laplace noise passes this many deviations once in 700 columns of buckets
_GOES_ON = 7 / 8
_EVIDENCE = 170.0  # enough to spell 28 bytes


def common_values(
    budget: Accountant, name: str, columns: Sequence[pl.Series], rows: float, most_share: float
) -> list[dict[str, float]]:
    """Return the values that many rows hold, each with its noisy count, commonest first."""
    spelled = [spellings(column) for column in columns]
    homes = [_buckets(column.names.to_list()) for column in spelled]
    codes = [(np.append(h, [-1])[c.codes], _BUCKETS) for c, h in zip(spelled, homes, strict=True)]
    needed = budget.share_for(rows / 50 / _CLEAR, len(columns))
    noisy = budget.histograms(
        name, min(max(needed, allocation.LEAST_NAMING), allocation.PURE_BUCKETS * most_share), codes
    )
    found = []
    for column, home, counts in zip(spelled, homes, noisy.arrays, strict=True):
        heavy = np.flatnonzero(counts > _CLEAR * noisy.sigma + 0.5 + rows / 20_000)
        heavy = heavy[np.argsort(-counts[heavy], kind="stable")]
        held = np.bincount(column.codes + 1, minlength=len(home) + 1)[1:]
        tallies = [
            {column.names[int(p)].encode(): int(held[p]) for p in np.flatnonzero(home == bucket)}
            for bucket in heavy
        ]
        needed = budget.share_for(counts[heavy].min(initial=rows) / _EVIDENCE)
        share = min(
            max(needed, allocation.LEAST_NAMING),
            allocation.PURE_SPELLING * most_share / len(columns),
        )
        texts = [raw.decode(errors="replace") for raw in spell_each(budget, name, share, tallies)]
        is_valid = (_buckets(texts) == heavy) & np.array([_legible(t) for t in texts], dtype=bool)
        found.append({texts[p]: float(counts[heavy[p]]) for p in np.flatnonzero(is_valid)})
    return found


def spell_each(
    budget: Accountant, name: str, share: float, tallies: Sequence[Mapping[bytes, int]]
) -> list[bytes]:
    """Pick a string for each tally, of which a row affects at most one."""
    temperature = budget._spend(name, CHOICE, share, budget._PER_LOG_ODDS)
    picked = []
    for tally in tallies:
        winner = budget._noise.gumbel_max([*excess_weights(tally, temperature).tolist(), 0.0], 1.0)
        picked.append(list(tally)[winner] if winner < len(tally) else _from_prior(budget._noise))
    return picked


def excess_weights(tally: Mapping[bytes, int], temperature: float) -> Floats:
    """Return the log of what each held string weighs beyond its prior. All priors add up to 1."""
    evidence = np.array(list(tally.values())) / temperature
    lengths = np.array([len(text) for text in tally])
    priors = math.log(1 - _GOES_ON) + lengths * math.log(_GOES_ON / 256)
    return np.asarray(priors + evidence + np.log(-np.expm1(-evidence)))


def _from_prior(noise: Noise) -> bytes:
    text = bytearray()
    while noise.uniform(1)[0] < _GOES_ON:
        text.append(int(noise.uniform(1)[0] * 256))
    return bytes(text)


def _buckets(texts: Sequence[str]) -> Ints:
    digests = (hashlib.blake2b(key.encode(), digest_size=2).digest() for key in keys_of(texts))
    return np.frombuffer(b"".join(digests), dtype="<u2").astype(np.intp) % _BUCKETS


def _legible(text: str) -> bool:
    return "\ufffd" not in text and keys_of([text]) != [""]
