"""Keys and data that the tests of encrypted learning share."""

import functools

import numpy as np
import polars as pl
import pytest

from evenveil.crypto import PublicKey

pytest.importorskip("tenseal")

NUMBERS = ["age", "education_num", "hours_per_week"]


@functools.cache
def _keys(scheme):
    secret = scheme.generate()
    return secret, PublicKey.from_bytes(secret.public.to_bytes())


def keys(protocol):
    """Return a secret key, and its public key as another party gets it."""
    return _keys(protocol.scheme)


def line(protocol, log=None):
    """Return the evaluator's line to the key holder. `log` collects the requests and answers."""

    def ask(request):
        answer = protocol.assist(keys(protocol)[0], request)
        if log is not None:
            log.append((request, answer))
        return answer

    return ask


def fitted(protocol, tables, **options):
    secret, public = keys(protocol)
    return protocol.decrypt(secret, protocol.fit(public, tables, line(protocol), **options))


def census(adult):
    """Return Adult's training and test parts as standardised features, labels and sexes."""
    parts = [
        part.select(
            pl.col(NUMBERS).cast(float),
            gain=pl.col("capital_gain").cast(float) > 5000,
            married=pl.col("marital_status") == "Married-civ-spouse",
            wife=pl.col("relationship") == "Wife",
        )
        .to_numpy()
        .astype(float)
        for part in adult
    ]
    mean, deviation = parts[0].mean(axis=0), parts[0].std(axis=0)
    return [
        (((X - mean) / deviation).clip(-4, 4), (part["income"] == ">50K").to_numpy(), part["sex"])
        for X, part in zip(parts, adult, strict=True)
    ]


def gap(decisions, groups):
    groups = np.asarray(groups)
    return np.ptp([decisions[groups == group].mean() for group in np.unique(groups)])
