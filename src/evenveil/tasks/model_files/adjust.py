"""Write a model file again with another decision rule."""

from typing import Any

from evenveil._base import InputError, Json, PathLike, Result
from evenveil.tasks.model_files.describe import describe
from evenveil.tasks.model_files.opening import open_state


def adjust_file(path: PathLike, out: PathLike, **asked: Any) -> Result:
    """Change what is `asked` and not None, and describe the new model."""
    found = open_state(path)
    if found is None:
        raise InputError("Only a scorecard can be adjusted, which train makes given no --method.")
    state = found[0].adjusted(**asked)
    kept: Json = {
        name: found[1][name]
        for name in ("pos_label", "random_state", "categorical")
        if name in found[1]
    }
    state.write(out, kept)
    return describe(state.model)
