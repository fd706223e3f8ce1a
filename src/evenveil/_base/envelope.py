"""The one layout of keys, ciphertexts and all messages as bytes.

In order: `MAGIC`; the length of a JSON header, in 4 big-endian bytes; the header, with `format`,
`kind` and the `sizes` of the parts; the parts; and the SHA-256 of all that. The digest shows
accidents. It is no signature.
"""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil._base.types import Json

FORMAT = 1
MAGIC = b"evenveil\x00"
MAX_BYTES = 4 << 30
MAX_HEADER_BYTES = 16 << 20
_DIGEST = 32
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def seal(kind: str, header: Json, parts: Sequence[bytes] = ()) -> bytes:
    """Return `header` and `parts` as bytes. `kind` says in words what they are."""
    head = json.dumps(header | {"format": FORMAT, "kind": kind, "sizes": [*map(len, parts)]})
    body = b"".join([MAGIC, len(head).to_bytes(4), head.encode(), *parts])
    return body + hashlib.sha256(body).digest()


@contextmanager
def checked(name: str) -> Iterator[None]:
    """Turn whatever goes wrong while reading `name` into one clear error."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(f"{name} is damaged: its content does not fit its header.") from None


def unseal(content: bytes, kind: str, name: str | None = None) -> tuple[Json, list[bytes]]:
    """Return the header and the parts of a `kind`, or raise InputError about `name`."""
    name = name or f"The {kind}"
    if not isinstance(content, bytes) or not MAGIC.startswith(content[: len(MAGIC)]):
        raise InputError(f"{name} is not an evenveil {kind}.")
    if hashlib.sha256(memoryview(content)[:-_DIGEST]).digest() != content[-_DIGEST:]:
        raise InputError(f"{name} is cut short or damaged. Ask for it again.")
    with checked(name):
        start = len(MAGIC) + 4
        end = start + int.from_bytes(content[len(MAGIC) : start])
        if end - start > MAX_HEADER_BYTES:
            raise ValueError("the header is too long")
        header = json.loads(content[start:end])
        if header["format"] > FORMAT:
            raise InputError(f"{name} has format {header['format']}. Upgrade evenveil to open it.")
        if header["kind"] != kind:
            raise InputError(f"{name} holds a {header['kind']!s:.40}, not a {kind}.")
        edges = list(itertools.accumulate(header["sizes"], initial=end))
        if edges != sorted(edges) or edges[-1] != len(content) - _DIGEST:
            raise ValueError("the parts do not fill the content")
        return header, [content[a:b] for a, b in itertools.pairwise(edges)]


def read_file(path: PathLike, kind: str) -> bytes:
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file {path}.")
    if Path(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is too large for a {kind}. The limit is {MAX_BYTES >> 30} GiB.")
    return Path(path).read_bytes()
