"""Optional dependencies."""

from importlib.util import find_spec

from evenveil._base.errors import InputError


class MissingExtraError(InputError, ImportError):
    """A feature needs a package that the core install leaves out."""


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(
            f'This needs {module}. In a clone of evenveil, run: pip install ".[{extra}]"'
        )
