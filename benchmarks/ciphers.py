"""Packed Paillier beside `phe`, CKKS by columns beside a ciphertext a row, and OpenFHE's gates.

Run with OMP_NUM_THREADS=1. `phe` is GPL, so install it by hand, for this comparison only. Times are
processor time, but those of the gates, which run in another process, are by the clock.
"""

import argparse
import time

import numpy as np
import phe
import tenseal

from evenveil.crypto import CKKS, Gates, Paillier, combine
from evenveil.encrypted import EncryptedGroupRule, encrypt_query

TARGETS = {"Paillier": 25, "CKKS": 500}


def timed(work, repeats=3, clock=time.process_time):
    """Return the result, and the best time."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = work()
        times.append(clock() - start)
    return result, min(times)


def paillier(bits, rng):
    secret = Paillier(bits=bits).generate()
    values = rng.integers(-(2**31), 2**31, 20 * secret.public.slots)
    sent, ours = timed(lambda: secret.public.encrypt(values, bound=2**31))
    assert np.array_equal(secret.decrypt(sent), values)
    public = phe.generate_paillier_keypair(n_length=bits)[0]
    theirs = timed(lambda: [public.encrypt(value) for value in values[:20].tolist()])[1]
    ours, theirs = len(values) / ours, 20 / theirs
    print(f"Paillier, {bits} bits: {ours:,.0f} values/s, phe {theirs:,.0f}: {ours / theirs:.0f}×")
    return ours / theirs


def ckks(rng, rows=8_192, columns=100, sampled=50):
    """Time the evaluator alone. A ciphertext a row is timed on `sampled` rows, and scaled."""
    table, weights = rng.uniform(-1, 1, (rows, columns)), rng.normal(size=columns)
    secret = CKKS(depth=1).generate()
    public = secret.public
    sent, encrypting = timed(lambda: [public.encrypt(c, bound=1) for c in table.T], 1)
    scores, packed = timed(lambda: combine(sent, weights).reply())
    error = np.abs(secret.decrypt(scores) - table @ weights).max()
    print(f"CKKS, {rows:,} × {columns}: {packed:.3f} s by columns, largest error {error:.0e}")
    print(f"  encrypting the columns: {encrypting:.1f} s")

    each = [public.encrypt(row, bound=1) for row in table[:sampled]]
    ours = timed(lambda: [row @ weights for row in each])[1] * rows / sampled
    context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, 8192, coeff_mod_bit_sizes=[60, 40, 60])
    context.global_scale = 2**40
    context.generate_galois_keys()
    each = [tenseal.ckks_vector(context, row) for row in table[:sampled]]
    theirs = timed(lambda: [row.dot(weights.tolist()) for row in each])[1] * rows / sampled
    for name, seconds in (("evenveil", ours), ("TenSEAL", theirs)):
        print(f"  a ciphertext a row in {name}: {seconds:.0f} s: {seconds / packed:,.0f}×")
    return min(ours, theirs) / packed


def gates(rng, rows=4):
    rule = EncryptedGroupRule([5, 3, -2], {"female": 38, "male": 52}, pooled=45, bits=4)
    X, sex = rng.integers(16, size=(rows, 3)), rng.choice(["female", "male"], rows)
    secret, making = timed(Gates().generate, 1, time.perf_counter)
    query = encrypt_query(secret.public, X, sensitive_features=sex, groups=rule.thresholds, bits=4)
    reply, deciding = timed(lambda: rule.decide(secret.public, query), 1, time.perf_counter)
    decided = secret.decrypt(secret.public.read(reply))
    assert np.array_equal(decided, rule.predict(X, sensitive_features=sex))
    print(f"Gates: {making:.0f} s for a key, {deciding / rows:.1f} s a row of three 4-bit features")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", action="store_true", help="also time OpenFHE")
    with_gates, rng = parser.parse_args().gates, np.random.default_rng(0)
    reached = {"Paillier": min(paillier(bits, rng) for bits in (2048, 3072)), "CKKS": ckks(rng)}
    if with_gates:
        gates(rng)
    missed = [name for name, ratio in reached.items() if ratio < TARGETS[name]]
    raise SystemExit(f"Below target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
