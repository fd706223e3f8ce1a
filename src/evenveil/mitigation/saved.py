"""A model as it is stored."""

from dataclasses import dataclass
from pathlib import Path

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil.mitigation.model import FairModel
from evenveil.store.archive import DAMAGE, read_archive, write_archive
from evenveil.store.records import flatten, rebuild


@dataclass(frozen=True)
class Saved:
    """The model, with the settings and input layout that the estimator needs to be whole again.

    `inputs` are the columns that it was fitted on, in order; `named` says whether they had names.
    `label_type` is the Python type that labels are returned as: bool, int, float or str.
    """

    model: FairModel
    epsilon: float
    delta: float
    rows_per_person: int
    inputs: tuple[str, ...]
    named: bool
    label_type: str

    def __post_init__(self) -> None:
        if not set(self.model.features) <= set(self.inputs):
            raise ValueError("the model reads a column that it was not fitted on")
        typed_labels(self.model.labels, self.label_type)

    def write(self, path: PathLike) -> None:
        arrays: list = []  # type: ignore[type-arg]
        write_archive(path, {"kind": _KIND, "content": flatten(self, arrays)}, arrays)

    @classmethod
    def read(cls, path: PathLike) -> "Saved":
        if not Path(path).is_file():
            raise InputError(f"There is no model file {path}.")
        damaged = InputError(f"{path} is damaged, or is not an evenveil model file.")
        try:
            manifest, arrays = read_archive(path)
        except InputError:
            raise
        except DAMAGE:
            raise damaged from None
        try:
            saved: Saved = rebuild({_KIND: cls}[manifest["kind"]], manifest["content"], arrays)
        except DAMAGE:
            raise damaged from None
        return saved


_KIND = "private_fair_classifier"
_READERS = {
    "bool": {"false": False, "true": True}.__getitem__,
    "int": int,
    "float": float,
    "str": str,
}


def typed_labels(labels: tuple[str, ...], label_type: str) -> list[object]:
    return [_READERS[label_type](label) for label in labels]  # type: ignore[operator]


def label_type_of(labels: tuple[str, ...]) -> str:
    """Return the narrowest type that holds both labels as they are spelled."""
    for name in ("bool", "int", "float"):
        try:
            typed_labels(labels, name)
        except (KeyError, ValueError):
            continue
        return name
    return "str"
