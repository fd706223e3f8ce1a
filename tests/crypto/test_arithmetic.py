"""Every operation against numpy. Keys are random, but no outcome here depends on them."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenveil import crypto
from evenveil._base.errors import InputError

RNG = np.random.default_rng(0)
X, Y = RNG.integers(-9, 10, (2, 5))
WIDE, TALL = RNG.integers(-3, 4, (2, 5)), RNG.integers(-3, 4, (7, 5))
CKKS_ERROR = 1e-4

ADDITIVE = {
    "add": lambda a, b: a + b + 3 + Y,
    "subtract": lambda a, b: 1 - a - b,
    "cancel": lambda a, b: a - a + b * 0,
    "factor": lambda a, b: -7 * a,
}
LINEAR = {
    "weights": lambda a, b: Y * a + a * np.zeros(5),
    "centre": lambda a, b: 5 * a - a.sum(),
    "dot": lambda a, b: a @ Y,
    "wide": lambda a, b: WIDE @ a,
    "tall": lambda a, b: a @ TALL.T,
}
PRODUCTS = {"product": lambda a, b: (a * b).sum(), "spread": lambda a, b: a.sum() * b}
CASES = [
    *(("packed", name) for name in ADDITIVE),
    *(("paillier", name) for name in ADDITIVE | LINEAR),
    *((key, name) for key in ("bfv", "ckks") for name in ADDITIVE | LINEAR | PRODUCTS),
]


def returned(secret, ciphertext):
    return secret.decrypt(secret.public.read(ciphertext.to_bytes()))


@pytest.mark.parametrize(("key", "name"), CASES)
def test_an_operation_matches_its_plain_twin(keys, key, name):
    secret, operation = keys(key), (ADDITIVE | LINEAR | PRODUCTS)[name]
    result = operation(*(secret.public.encrypt(values, bound=9) for values in (X, Y)))
    expected = np.atleast_1d(operation(X, Y))
    assert np.abs(returned(secret, result) - expected).max() <= CKKS_ERROR * (key == "ckks")
    assert np.abs(expected).max() <= result.bound


@pytest.mark.parametrize("key", ["packed", "bfv", "ckks"])
def test_a_vector_spans_several_blocks(keys, key):
    secret = keys(key)
    values = np.random.default_rng(1).integers(-3, 4, 2 * secret.public.slots + 3)
    shifted = secret.public.encrypt(values, bound=3) + 1
    assert secret.decrypt(shifted) == pytest.approx(values + 1, abs=CKKS_ERROR)
    if key != "packed":  # the slots past the end must not have gained the 1
        assert secret.decrypt(shifted.sum()) == pytest.approx([values.sum() + len(values)])


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.integers(-(2**45), 2**45)] * 2), min_size=1, max_size=50))
def test_packed_slots_never_spill_into_each_other(keys, pairs):
    secret, (a, b) = keys("packed"), np.array(pairs).T
    x, y = (secret.public.encrypt(values, bound=2**45) for values in (a, b))
    assert secret.decrypt(2 * x - y).tolist() == (2 * a - b).tolist()


@pytest.mark.parametrize("key", ["packed", "paillier", "bfv", "ckks"])
def test_the_largest_values_come_back(keys, key):
    secret = keys(key)
    most = secret.public.scheme.largest
    for values in ([most, -most, 0], [most], [-most]):
        sent = secret.public.encrypt(values, bound=most).reply()
        assert np.abs(secret.decrypt(sent) - values).max() <= CKKS_ERROR * (key == "ckks")


def test_columns_score_every_row_at_once(keys):
    secret, rng = keys("ckks"), np.random.default_rng(2)
    table, weights = rng.uniform(-1, 1, (300, 12)), rng.normal(size=12)
    columns = [secret.public.encrypt(column, bound=1) for column in table.T]
    scores = crypto.combine(columns, weights) + 0.25
    assert returned(secret, scores) == pytest.approx(table @ weights + 0.25, abs=CKKS_ERROR)


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 4, 7, 15])
def test_a_polynomial_takes_the_fewest_levels(keys, degree):
    secret, rng = keys("deep-ckks"), np.random.default_rng(degree)
    x, coefficients = rng.uniform(-1, 1, 50), rng.normal(size=degree + 1)
    result = crypto.polynomial(secret.public.encrypt(x, bound=1), coefficients)
    expected = np.polynomial.polynomial.polyval(x, coefficients)
    assert secret.decrypt(result) == pytest.approx(expected, abs=CKKS_ERROR)
    assert result.depth == 4 - math.ceil(math.log2(degree + 1))
    assert np.abs(expected).max() <= result.bound <= np.abs(coefficients).sum() + 1e-9


def test_bfv_is_exact_at_its_full_depth_and_its_noise_bound_holds(keys):
    from evenveil.crypto import lattice

    secret = keys("deep-bfv")
    engine, x = secret.public._engine, secret.public.encrypt(X, bound=9)
    key = lattice.load(lattice.seal.SecretKey, engine.context, secret._parts[0])
    meter = lattice.seal.Decryptor(engine.context, key).invariant_noise_budget
    result = crypto.polynomial(x, [1, -2, 0, 0, 0, 0, 0, 0, 3])
    assert returned(secret, result).tolist() == (1 - 2 * X + 3 * X**8).tolist()
    for step in (x, x * Y, x * x, result):
        (block,) = step._blocks
        assert meter(block.cipher) >= math.log2(engine.capacity / block.noise) - 1
    # SEAL's own meter: a reply's noise is 2^40 times the ring above what it hides.
    flooded = meter(result.reply()._blocks[0].cipher)
    assert flooded == meter(x.reply()._blocks[0].cipher)
    assert meter(result._blocks[0].cipher) - flooded >= 40 + math.log2(engine.ring)


@pytest.mark.parametrize("key", ["bfv", "ckks"])
def test_depth_is_refused_beforehand(keys, key):
    x = keys(key).public.encrypt([1, 1], bound=1)
    for _ in range(x.depth):
        x = x * x
    for step in (lambda: x * x, lambda: x * [1, 2], lambda: np.eye(2) @ x):
        with pytest.raises(InputError, match="more level"):
            step()


@pytest.mark.parametrize("key", ["packed", "bfv", "ckks"])
def test_overflow_is_refused_beforehand(keys, key):
    public = keys(key).public
    x = public.encrypt([1, 1], bound=public.scheme.largest)
    for step in (lambda: x + x, lambda: x * 2, lambda: x - 1):
        with pytest.raises(InputError, match="overflow"):
            step()
    with pytest.raises(InputError, match="declared bound"):
        public.encrypt([2], bound=1)
    with pytest.raises(InputError, match="beyond their bound"):
        keys(key).decrypt(public.encrypt([9], bound=9).within(1))


def test_noise_is_refused_beforehand(keys):
    x = keys("bfv").public.encrypt([0], bound=0)
    with pytest.raises(InputError, match="noise"):
        x * 999_983 * 999_983 * 999_983 * 999_983 * 999_983


@pytest.mark.parametrize("values", [[], [[1, 2]], [math.nan], [math.inf], ["a"], [None]])
@pytest.mark.parametrize("key", ["packed", "ckks"])
def test_what_is_no_vector_of_numbers_is_refused(keys, key, values):
    with pytest.raises(InputError):
        keys(key).public.encrypt(values, bound=5)


def test_a_scheme_says_what_it_cannot_do(keys):
    packed = keys("packed").public.encrypt(X, bound=9)
    still = keys("deep-ckks").public.encrypt(X, bound=9)
    for step, words in [
        (lambda: packed * packed, "two ciphertexts"),
        (lambda: packed * Y, "packed=False"),
        (packed.sum, "packed=False"),
        (lambda: packed * 0.5, "whole numbers"),
        (lambda: packed + np.ones(3), "5 and 3 values"),
        (lambda: packed & packed, "Gates"),
        (still.sum, "rotations=True"),
        (lambda: crypto.CKKS(depth=25), "128-bit"),
        (lambda: crypto.BFV(depth=25), "128-bit"),
        (lambda: crypto.Paillier(bits=1024), "bits"),
    ]:
        with pytest.raises(InputError, match=words):
            step()


def test_paillier_works_with_phe(keys):
    phe = pytest.importorskip("phe")
    from evenveil._base import envelope

    secret = keys("packed")
    p, q = map(int.from_bytes, secret._parts)
    theirs = phe.PaillierPublicKey(p * q)
    header, (block,) = envelope.unseal(secret.public.encrypt(X, bound=9).to_bytes(), "ciphertext")
    packed = sum(int(value) << (48 * place) for place, value in enumerate(X))
    opened = phe.PaillierPrivateKey(theirs, p, q).raw_decrypt(int.from_bytes(block))
    assert opened == packed % theirs.n
    foreign = theirs.raw_encrypt(packed % theirs.n).to_bytes(len(block))
    read = secret.public.read(envelope.seal("ciphertext", header, [foreign]))
    total = read + secret.public.encrypt(Y, bound=9)
    assert secret.decrypt(total).tolist() == (X + Y).tolist()
