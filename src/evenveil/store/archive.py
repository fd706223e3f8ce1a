"""Read and write the zip, within fixed limits of size."""

import io
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evenveil._base import InputError, Json, PathLike, write_atomically

FORMAT = 2
MAX_BYTES = 256 << 20
MAX_MANIFEST_BYTES = 16 << 20
MAX_ARRAYS = 20_000
_MANIFEST = "manifest.json"

DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    NotImplementedError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
"""What reading a damaged file can raise."""

T = TypeVar("T")


def write_archive(path: PathLike, manifest: Json, arrays: Sequence[NDArray[Any]]) -> None:
    members = {_MANIFEST: json.dumps({"format": FORMAT, **manifest}, allow_nan=False).encode()}
    for number, array in enumerate(arrays):
        buffer = io.BytesIO()
        np.lib.format.write_array(buffer, storable(array), version=(1, 0), allow_pickle=False)
        members[f"arrays/{number}.npy"] = buffer.getvalue()
    _check_sizes(path, {name: len(member) for name, member in members.items()})
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    write_atomically(path, content.getvalue())


class UnknownKindError(InputError):
    """A sound file holds something that this installation cannot open."""


def open_archive(path: PathLike, build: Callable[[Json, list[NDArray[Any]]], T]) -> T:
    """Return what `build` makes of the manifest and the arrays, or raise InputError."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}.")
    damaged = InputError(f"{path} is damaged, or is not an evenveil model file.")
    try:
        content = _read(path)
    except InputError:
        raise
    except DAMAGE:
        raise damaged from None
    try:
        return build(*content)
    except (UnknownKindError, ImportError):
        raise
    except DAMAGE:
        raise damaged from None


def _read(path: PathLike) -> tuple[Json, list[NDArray[Any]]]:
    _check_sizes(path, {"": Path(path).stat().st_size})
    with zipfile.ZipFile(path) as archive:
        _check_sizes(path, {member.filename: member.file_size for member in archive.infolist()})

        def read(name: str) -> bytes:
            member = archive.getinfo(name)
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("a member is compressed in an unknown way")
            with archive.open(member) as file:
                return file.read(member.file_size)  # a size keeps a lying member from swelling

        manifest = json.loads(read(_MANIFEST))
        if type(manifest["format"]) is int and manifest["format"] > FORMAT:
            raise InputError(
                f"{path} has format {manifest['format']}. Upgrade evenveil to open it."
            )
        if manifest["format"] not in range(1, FORMAT + 1):
            raise ValueError("the format is not known")
        count = len(archive.infolist()) - 1
        return manifest, [_array(read(f"arrays/{number}.npy")) for number in range(count)]


def _check_sizes(path: PathLike, sizes: dict[str, int]) -> None:
    if (
        sum(sizes.values()) > MAX_BYTES
        or sizes.get(_MANIFEST, 0) > MAX_MANIFEST_BYTES
        or len(sizes) > MAX_ARRAYS
    ):
        raise InputError(
            f"{path} is too large for a model file. The limits are {MAX_BYTES >> 20} MiB unpacked, "
            f"{MAX_MANIFEST_BYTES >> 20} MiB of JSON and {MAX_ARRAYS:,} arrays."
        )


def _array(content: bytes) -> NDArray[Any]:
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, transposed, dtype = np.lib.format.read_array_header_1_0(file)
    data = file.read()
    if dtype.str not in ("<f8", "<i8") or transposed or math.prod(shape) * 8 != len(data):
        raise ValueError("an array has the wrong type or size")
    return storable(np.frombuffer(data, dtype).reshape(shape))


def storable(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of `array` as the file holds it."""
    if array.dtype.kind not in "biuf" or not np.all(np.abs(array.astype(float)) < 1e100):
        raise ValueError("an array does not hold finite numbers")
    return np.array(array, dtype="<f8" if array.dtype.kind == "f" else "<i8", order="C", ndmin=1)
