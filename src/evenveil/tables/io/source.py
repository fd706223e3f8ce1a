"""The bytes of a file, unpacked if its name says that it is packed, and what is asked of it."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any

import polars as pl

from evenveil._base import InputError, listing
from evenveil.tables.schema import Schema
from evenveil.tables.table import FIRST_MARK, Header

MAX_BYTES = 4 << 30
ZIP = ".zip"
PACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK = 1 << 20
MARKING = "evenveil-marks"


def _marks(error: Any) -> tuple[str, int]:
    return "".join(
        chr(FIRST_MARK + byte) for byte in error.object[error.start : error.end]
    ), error.end


codecs.register_error(MARKING, _marks)


@dataclass(frozen=True)
class Asked:
    """The `needed` columns find the header.

    In a `private` run no row may decide whether it succeeds, or how another is read. Text that is
    `streamed` may be of any length. With `blanks`, rows that are blank keep their place.
    """

    needed: Sequence[str]
    schema: Schema
    private: bool = False
    streamed: bool = False
    blanks: bool = False


@dataclass(frozen=True)
class Opened:
    """A file's header, and how to `load` at least the named columns, in batches or not.

    `width` counts the fields of a text file's header line, unnamed ones too.
    """

    header: Header
    load: Callable[[Sequence[str], bool], Iterable[pl.DataFrame]]
    empty: bool
    separator: str = ""
    width: int = 0


@dataclass(frozen=True)
class FileSource:
    """`suffix` names the format of what is in the file, or in its `member` if it is a zip."""

    path: Path
    suffix: str
    member: str | None = None

    @classmethod
    def of(cls, path: Path) -> "FileSource":
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot read {path}: it is not an ordinary file.")
        member = _only_member(path) if path.suffix.lower() == ZIP else None
        name = member or (path.stem if path.suffix.lower() in PACKERS else path.name)
        return cls(path, PurePath(name).suffix.lower(), member)

    @property
    def packed(self) -> bool:
        return self.path.suffix.lower() in (ZIP, *PACKERS)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            if self.member is None:
                opener = PACKERS.get(self.path.suffix.lower(), open)
                yield stack.enter_context(opener(self.path, "rb"))
            else:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                yield stack.enter_context(archive.open(self.member))

    def check(self, limited: bool = True) -> None:
        """Find a file that is too large or cut off before it costs any budget. Parses no row."""
        size = 0 if self.packed else self.path.stat().st_size
        with self.open() as file:
            while (
                self.packed and not (limited and size > MAX_BYTES) and (part := file.read(_BLOCK))
            ):
                size += len(part)
        if limited:
            self.check_size(size)

    def check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise InputError(
                f"{self.path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB."
            )

    def in_memory(self) -> io.BytesIO:
        self.check()
        with self.open() as file:
            return io.BytesIO(file.read())

    def text(self, encoding: str, strict: bool, size: int) -> Iterator[str]:
        """Yield about `size` letters at a time, up to the end of a line where there is one.

        Unless `strict`, a byte that does not decode becomes a mark, so that values stay apart.
        """
        codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        with self.open() as file:
            text = io.TextIOWrapper(file, codec, "strict" if strict else MARKING)
            try:
                while block := text.read(size) + text.readline(_BLOCK):
                    yield block
            except UnicodeError:
                raise self.undecodable(encoding) from None

    def undecodable(self, encoding: str) -> InputError:
        return InputError(f"{self.path} is not {encoding} text. {SAY_ENCODING}")


SAY_ENCODING = (
    "Give its --encoding (in a schema, encoding), such as cp1252 for a Western European Excel, "
    "cp1251, gbk or utf-16."
)


def _only_member(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
        ]
    names = [member.filename for member in members]
    if len(names) != 1:
        held = listing(names, 4) or "nothing"
        raise InputError(f"{path} must hold one table, but holds {held}. Unpack it first.")
    if members[0].flag_bits & 1:
        raise InputError(f"{path} needs a password. Unpack it first.")
    return names[0]
