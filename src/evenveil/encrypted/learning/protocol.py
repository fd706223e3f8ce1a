"""What every protocol shares: public settings, a scheme, a guarantee, and messages as bytes."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Json, Mask, envelope, listing
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.guarantee import EncryptionGuarantee
from evenveil.crypto.keys import PublicKey, Scheme, SecretKey
from evenveil.tables.cells import BLANK, keys, keys_of
from evenveil.tables.frames import as_column, as_columns
from evenveil.tables.groups import Attribute

BLUR = 1e-5
"""The deviation of the noise on each value of a CKKS result."""

FINE = 54
"""The `precision` of CKKS where a model meets ciphertexts whose noise the key holder knows.

A result holds the model applied to that noise, in thousands of slots. At the default precision, a
least-squares fit reads large weights from it through the blur.
"""

KEEP_DECRYPTIONS = (
    "Decrypted results never reach anyone who has seen their ciphertexts while the key matters: "
    "the two together can give away a CKKS key (Li and Micciancio 2021)."
)
BLURRED = (
    "The cipher's noise in a result depends on the evaluator's numbers. It is blurred, but not "
    "flooded, so there is no proof that it tells nothing beyond the result, above all over many "
    "queries."
)


@dataclass(frozen=True)
class Message:
    """The `facts` travel in the clear."""

    facts: Json
    vectors: list[Ciphertext]


@dataclass(frozen=True, kw_only=True)
class Protocol(ABC):
    """The fields are public, and every party must use the same. An instance holds no state."""

    _title: ClassVar[str]
    _learns: ClassVar[tuple[str, ...]]
    _assumptions: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def scheme(self) -> Scheme:
        """The cipher for these settings. The key holder calls its `generate`."""

    @property
    def guarantee(self) -> EncryptionGuarantee:
        """The threat model, and all that each party learns."""
        assumed = (*self._assumptions, *(() if self.scheme.whole else (KEEP_DECRYPTIONS,)))
        cipher = f"{type(self.scheme).__name__} at 128-bit security"
        return EncryptionGuarantee(self._title, cipher, self._learns, assumptions=assumed)

    def _fitting(self, public: PublicKey) -> PublicKey:
        if not isinstance(public, PublicKey):
            raise InputError("This step takes a public key, such as `secret.public`.")
        if public.scheme != self.scheme:
            raise InputError(
                f"The key is for {public.scheme}, and these settings need {self.scheme}. "
                "Make it with `scheme.generate()`."
            )
        return public

    def _seal(self, step: str, vectors: Iterable[Ciphertext] = (), **facts: Any) -> bytes:
        """A vector that was computed, and not just encrypted, is re-randomised on its way out."""
        header = _plain({"settings": dataclasses.asdict(self), "facts": facts})
        return envelope.seal(self._kind(step), header, [vector.to_bytes() for vector in vectors])

    def _unseal(self, step: str, content: bytes) -> tuple[Json, list[bytes]]:
        header, parts = envelope.unseal(content, self._kind(step), f"The {step}")
        with envelope.checked(f"The {step}"):
            for name, own in _plain(dataclasses.asdict(self)).items():
                if header["settings"][name] != own:
                    raise InputError(
                        f"The settings do not match: the {step} was made with "
                        f"{name}={header['settings'][name]!r:.80}, and this side has {own!r}."
                    )
            return dict(header["facts"]), parts

    def _open(self, public: PublicKey, step: str, content: bytes) -> Message:
        read = self._fitting(public).read
        facts, parts = self._unseal(step, content)
        return Message(facts, [read(part) for part in parts])

    def _reveal(self, secret: SecretKey, step: str, content: bytes) -> tuple[Json, list[Any]]:
        if not isinstance(secret, SecretKey):
            raise InputError("This step takes the secret key.")
        message = self._open(secret.public, step, content)
        return message.facts, [secret.decrypt(vector) for vector in message.vectors]

    def _kind(self, step: str) -> str:
        return f"{self._title.lower()} {step}"


def _plain(values: Json) -> Json:
    """Return `values` as the other side will read them, with no tuples or numpy numbers."""
    return dict(json.loads(json.dumps(values, default=lambda number: number.item())))


def read_numbers(data: Any, what: str, bound: float, blanks: bool = False) -> Floats:
    """Return one column or several as a matrix, none of whose values is beyond `bound`."""
    frame = as_columns(data, what).frame
    values = frame.cast(pl.Float64, strict=False).to_numpy()
    text = np.isnan(values) & np.asarray(frame.select(pl.all().is_not_null()).to_numpy(), bool)
    text &= np.array([not kind.is_float() for kind in frame.dtypes], bool)
    if not values.size or (text if blanks else np.isnan(values)).any():
        wanted = "numbers or blanks" if blanks else "numbers, with no blanks"
        raise InputError(f"{what} must hold {wanted}. Encode text first.")
    if beyond := [c for c, v in zip(frame.columns, values.T, strict=True) if any(abs(v) > bound)]:
        raise InputError(
            f"{what} has values further from zero than {bound:g}, in {listing(beyond)}. "
            "Scale or clip them, or raise the bound."
        )
    return values


def read_column(data: Any, what: str, bound: float) -> Floats:
    return read_numbers(as_column(data, what), what, bound)[:, 0]


def read_labels(y: Any) -> Floats:
    labels = as_column(y, "y").cast(pl.Float64, strict=False).to_numpy()
    if not np.isin(labels, (0, 1)).all():
        raise InputError("y must hold 0 and 1, or False and True. Pass y == positive_label.")
    return labels


def check_names(names: Sequence[str], what: str, fewest: int) -> tuple[str, ...]:
    """Return the public names of the groups as text."""
    listed = () if isinstance(names, str) else tuple(map(str, names))
    if not fewest <= len(set(keys_of(listed))) == len(listed) <= 64 or isinstance(names, str):
        raise InputError(f"{what} must list {fewest} to 64 different names, not {names!r:.80}.")
    return listed


def indicators(
    groups: Sequence[str], data: Any, what: str = "sensitive_features", setting: str = "groups"
) -> Mask:
    """Return `[group, row]`. A row whose group is blank is in none."""
    column = as_column(data, what)
    slots = Attribute(column.name, tuple(groups)).place(column)
    if (strange := (slots == len(groups)) & (keys(column).codes != BLANK)).any():
        found = listing(column.filter(strange).cast(pl.String).unique(maintain_order=True))
        raise InputError(f"{what} holds {found}, but {setting} has {listing(groups)}.")
    return np.asarray(slots == np.arange(len(groups))[:, None])


def add_up(vectors: Iterable[Ciphertext]) -> Ciphertext:
    first, *others = vectors
    return sum(others, first)


def several(messages: Any, what: str) -> list[Any]:
    """Return one message or several as a list."""
    listed = [messages] if isinstance(messages, bytes) else list(messages)
    if not listed:
        raise InputError(f"There are no {what}.")
    return listed
