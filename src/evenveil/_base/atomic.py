"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evenveil._base.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield an unused name in the folder of `path`, and remove whatever is left under it."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: bytes, *, secret: bool = False) -> None:
    """Replace `path` with `content`, so that a crash leaves the old file or the new one.

    A `secret` file is readable by its owner alone, from the moment that it is made.
    """
    check_outputs([path])
    target = Path(path).resolve()
    with scratch_beside(target) as scratch:
        scratch.touch(0o600 if secret else 0o666, exist_ok=False)
        with scratch.open("wb") as file:
            if target.exists() and not secret:
                shutil.copymode(target, scratch)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)


def check_outputs(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    taken = {Path(path).resolve() for path in inputs if path is not None}
    for path in outputs:
        if path is None:
            continue
        target = Path(path).resolve()
        if target in taken:
            raise InputError(f"{path} is already used by this command. Choose another name.")
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it exists and is not an ordinary file.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: its folder does not exist.")
        if not os.access(target.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its folder is read-only.")
        taken.add(target)
