"""Keys and ciphertexts as bytes and files, and what a reply hides."""

import dataclasses
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from evenveil import EvenveilWarning, crypto
from evenveil._base import envelope
from evenveil._base.errors import InputError

SAMPLES = Path(__file__).parents[1] / "samples" / "keys"
EACH = pytest.mark.parametrize("key", ["packed", "bfv", "ckks"])


@EACH
def test_keys_are_separate_files_and_the_secret_is_private(keys, key, tmp_path):
    secret = keys(key)
    secret.save(tmp_path / "secret")
    secret.public.save(tmp_path / "public")
    assert os.name != "posix" or (tmp_path / "secret").stat().st_mode & 0o777 == 0o600
    public = crypto.PublicKey.load(tmp_path / "public")
    sent = (public.encrypt([4, -2], bound=5) * 3).to_bytes()
    again = crypto.SecretKey.load(tmp_path / "secret")
    assert again.decrypt(again.public.read(sent)) == pytest.approx([12, -6], abs=1e-4)
    with pytest.raises(InputError, match="holds a secret key, not a public key"):
        crypto.PublicKey.load(tmp_path / "secret")
    with pytest.raises(InputError, match="holds a public key, not a secret key"):
        crypto.SecretKey.load(tmp_path / "public")
    with pytest.raises(InputError, match="never replaces"):
        secret.public.save(tmp_path / "secret")


@EACH
def test_nothing_sent_holds_the_secret(keys, key):
    secret = keys(key)
    x = secret.public.encrypt([1, 2], bound=2)
    sent = [secret.public.to_bytes(), pickle.dumps(secret.public), x.to_bytes(), (x + x).to_bytes()]
    pieces = [part[len(part) // 2 :][:32] for part in secret._parts]
    assert not any(piece in content for piece in pieces for content in sent)
    assert not hasattr(secret, "to_bytes")
    with pytest.raises(InputError, match="cannot be pickled"):
        pickle.dumps(secret)


@pytest.mark.parametrize("key", ["packed", "deep-ckks"])
def test_a_wrong_key_and_other_parameters_are_named(keys, key):
    secret = keys(key)
    scheme, x = secret.public.scheme, secret.public.encrypt([1], bound=1)
    stranger = scheme.generate()
    for step in (
        lambda: stranger.decrypt(x),
        lambda: stranger.public.read(x.to_bytes()),
        lambda: stranger.public.encrypt([1], bound=1) + x,
    ):
        with pytest.raises(InputError, match="Wrong key"):
            step()
    for other in (dataclasses.replace(scheme, largest=99).generate(), keys("bfv")):
        with pytest.raises(InputError, match="parameters do not match"):
            other.public.read(x.to_bytes())


@EACH
def test_a_damaged_ciphertext_is_named(keys, key):
    public = keys(key).public
    content = public.encrypt([1, 2], bound=2).to_bytes()
    flipped = content[:300] + bytes([content[300] ^ 1]) + content[301:]
    for broken in (b"", content[:5], content[:50], content[:-1], flipped):
        with pytest.raises(InputError, match="cut short or damaged"):
            public.read(broken)
    with pytest.raises(InputError, match="not an evenveil ciphertext"):
        public.read(b"name,age\n")
    header, (block,) = envelope.unseal(content, "ciphertext")
    for change, blocks in [
        ({"length": 10**6}, [block]),
        ({"depth": 9}, [block]),
        ({"scheme": "os"}, [block]),
        ({}, [b"\xff" * len(block)]),
    ]:
        with pytest.raises(InputError, match="damaged"):
            public.read(envelope.seal("ciphertext", header | change, blocks))


def test_a_newer_format_is_refused(keys, monkeypatch):
    public = keys("packed").public
    with monkeypatch.context() as patch:
        patch.setattr(envelope, "FORMAT", 2)
        content = public.to_bytes()
    with pytest.raises(InputError, match="Upgrade evenveil"):
        crypto.PublicKey.from_bytes(content)


@EACH
def test_a_reply_does_not_show_the_weight(keys, key):
    """Whoever sent x could otherwise try each weight, and compare."""
    public = keys(key).public
    x = public.encrypt([0, 0], bound=1)
    small, again, large = (envelope.unseal((x * w).to_bytes(), "ciphertext") for w in (3, 3, 900))
    assert small[1] != again[1]
    assert small[1] != [public._engine.dump(block) for block in (x * 3)._blocks]
    assert small[0] | {"sizes": 0} == large[0] | {"sizes": 0}
    if key == "bfv":
        assert small[1][0].split(b" ")[:2] == large[1][0].split(b" ")[:2]


@EACH
def test_replies_with_a_public_bound_add_up(keys, key):
    secret = keys(key)
    sent = (secret.public.encrypt([1, -2], bound=2) * 5).reply(bound=100).to_bytes()
    total = sum(secret.public.read(sent) for _ in range(20))
    assert secret.decrypt(total.reply()) == pytest.approx([100, -200], abs=1e-2)


def test_a_ckks_reply_gets_the_blur_asked_for(keys):
    secret = keys("ckks")
    zeros = secret.public.encrypt(np.zeros(4096), bound=1)
    assert secret.decrypt(zeros.reply(blur=1e-3)).std() == pytest.approx(1e-3, rel=0.1)


def test_a_ckks_mask_covers_every_slot_and_its_imaginary_part():
    from evenveil.crypto import lattice

    secret = crypto.CKKS(depth=1, largest=2.0**36, rotations=False).generate()
    hidden, mask = secret.public.encrypt([0.5, -1.0], bound=1)._masked(2.0**30)
    assert secret.decrypt(hidden) - mask == pytest.approx([0.5, -1.0], abs=1e-4)
    engine, plain = secret.public._engine, lattice.seal.Plaintext()
    key = lattice.load(lattice.seal.SecretKey, engine.context, secret._parts[0])
    lattice.seal.Decryptor(engine.context, key).decrypt(hidden._blocks[0], plain)
    slots = np.array(engine.encoder.decode_complex(plain))
    assert [slots.real.std(), slots.imag.std()] == pytest.approx([2.0**30] * 2, rel=0.1)


@pytest.mark.parametrize("name", ["paillier", "bfv", "ckks"])
def test_stored_keys_and_ciphertexts_open(name, tmp_path):
    path = Path(shutil.copy(SAMPLES / f"{name}-1.secret", tmp_path))
    path.chmod(0o644)
    with pytest.warns(EvenveilWarning, match="chmod 600"):
        secret = crypto.SecretKey.load(path)
    x = secret.public.read((SAMPLES / f"{name}-1.ciphertext").read_bytes())
    assert secret.decrypt(x * (x if name != "paillier" else 2)) == pytest.approx(
        [6, -2, 4] if name == "paillier" else [9, 1, 4], abs=1e-2
    )
    if name == "paillier":
        public = crypto.PublicKey.load(SAMPLES / "paillier-1.public")
        assert secret.decrypt(public.encrypt([7], bound=7)).tolist() == [7]
