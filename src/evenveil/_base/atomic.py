"""Write a file whole or not at all, and never over a ledger, a database or a key."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evenveil._base.errors import InputError

PathLike = str | os.PathLike[str]
_IRREPLACEABLE = {
    "a ledger": re.compile(rb"SQLite format 3\0.{52}EVNL", re.S),
    "a database": re.compile(rb"SQLite format 3\0|.{8}DUCK", re.S),
    "a secret key": re.compile(
        rb'-----BEGIN [A-Z ]*PRIVATE KEY|evenveil\0.*"kind": "secret key"', re.S
    ),
}
_MODEL = re.compile(rb"PK\x03\x04.{26}manifest\.json", re.S)
_TOP_BYTES = 1 << 12


@contextmanager
def scratch_for(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """Yield an unused name beside `path`, and the file that `path` leads to.

    Whatever is left under the first is removed, and a failure names `path`.
    """
    check_outputs([path])
    with _scratch(path) as pair:
        yield pair


@contextmanager
def _scratch(path: PathLike) -> Iterator[tuple[Path, Path]]:
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield scratch, target
    except FileExistsError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """Yield an empty folder to fill, which then becomes `path`. It replaces nothing."""
    check_new_folder(path)
    with _scratch(path) as (scratch, target):
        scratch.mkdir()
        try:
            yield scratch
            with suppress(FileNotFoundError):
                target.rmdir()
            scratch.rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def check_new_folder(path: PathLike) -> None:
    folder = Path(path)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another name.")


def write_atomically(path: PathLike, content: bytes, *, secret: bool = False) -> None:
    """Replace `path` with `content`, so that a crash leaves the old file or the new one.

    A `secret` file is readable by its owner alone, from the moment that it is made.
    """
    with scratch_for(path) as (scratch, target):
        if _MODEL.match(_top(target)) and not _MODEL.match(content):
            raise InputError(f"Cannot write {path}: it is a model, which only a model replaces.")
        _write(scratch, content, secret)
        if target.exists() and not secret:
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_new(path: PathLike, content: bytes, *, secret: bool = False) -> None:
    """Do as `write_atomically`, but raise FileExistsError if there is such a file by then."""
    if Path(path).is_file():
        raise FileExistsError(path)
    try:
        check_outputs([path])
    except InputError:
        if Path(path).is_file():  # another process has just made it
            raise FileExistsError(path) from None
        raise
    with _scratch(path) as (scratch, target):
        _write(scratch, content, secret)
        try:
            os.link(scratch, target)  # unlike a rename, this replaces nothing
        except OSError:  # either it exists, or the file system has no hard links
            target.touch(exist_ok=False)
            scratch.replace(target)


def _write(scratch: Path, content: bytes, secret: bool) -> None:
    scratch.touch(0o600 if secret else 0o666, exist_ok=False)
    with scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def check_outputs(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    taken = {os.path.realpath(path) for path in inputs if path is not None}
    for path in outputs:
        if path is None:
            continue
        target = Path(os.path.realpath(path))
        if str(target) in taken:
            raise InputError(f"{path} is already used by this command. Choose another name.")
        if obstacle := _obstacle(target):
            raise InputError(f"Cannot write {path}: {obstacle}.")
        taken.add(str(target))


def _obstacle(target: Path) -> str | None:
    if target.is_symlink():
        return "it is a link that leads back to itself"
    if target.exists() and not target.is_file():
        return "it exists and is not an ordinary file"
    if not target.parent.is_dir():
        return "its folder does not exist"
    if not os.access(target.parent, os.W_OK):
        return "its folder is read-only"
    top = _top(target)
    for kind, start in _IRREPLACEABLE.items():
        if start.match(top):
            return f"it is {kind}, which is never replaced. Choose another name"
    return None


def _top(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(_TOP_BYTES)
    return b""
