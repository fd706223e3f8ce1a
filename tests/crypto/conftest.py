import functools

import pytest

from evenveil import crypto

SCHEMES = {
    "packed": lambda: crypto.Paillier(bits=2048),
    "paillier": lambda: crypto.Paillier(largest=2**200, packed=False, bits=2048),
    "bfv": lambda: crypto.BFV(),
    "deep-bfv": lambda: crypto.BFV(depth=3, largest=2**30, rotations=False),
    "ckks": lambda: crypto.CKKS(),
    "deep-ckks": lambda: crypto.CKKS(depth=4, largest=2.0**30, rotations=False),
}


@pytest.fixture(scope="session")
def keys():
    """Return the one secret key of each name in `SCHEMES`."""
    return functools.cache(lambda name: SCHEMES[name]().generate())
