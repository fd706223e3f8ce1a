"""One entry of the catalogue."""

import enum
import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evenveil._base import Json

_LISTED = ("name", "area", "object", "papers", "guarantee", "fidelity", "summary", "trainable")
RECOMMENDED, REFERENCE = "recommended", "reference"


class Protects(enum.Enum):
    """A whole row or person, or only their sensitive values. A ledger never adds up the two."""

    UNIT = "unit"
    SENSITIVE = "sensitive"


@dataclass(frozen=True)
class Method:
    """`fidelity` is "reproduces" where the code follows its papers, and "after" elsewhere.

    Parameters
    ----------
    status
        "reference" marks a method that reproduces a paper, but in our own benchmarks does not beat
        its baseline, or is beaten outright by another of ours.
    trainable
        `train --method` and `compare` can run it: it is a classifier of raw tables that can be
        saved.
    kind
        The name of `object`'s class in model files, if it can be saved. It never changes.
    settings
        The arguments that make `object` this method, where papers are options of one class.
    builder
        The "module:attribute" of a function that makes a classifier from `object`'s instance, for
        a method that is trainable without being a classifier itself.
    notion
        The notion of fairness that the method aims at, unless `fairness` is one of its settings.
    protects
        What its ε covers, unless `protect` is one of its settings. `guarantee` is only for display.
    """

    name: str
    area: str
    object: str
    papers: tuple[str, ...]
    summary: str
    guarantee: str = "none"
    fidelity: str = "after"
    status: str = RECOMMENDED
    trainable: bool = False
    kind: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    builder: str | None = None
    notion: str | None = None
    protects: Protects = Protects.UNIT

    def to_dict(self) -> Json:
        return {
            **{key: getattr(self, key) for key in _LISTED},
            "papers": list(self.papers),
            "status": self.status,
        }

    def resolve(self) -> Any:
        """Import `object`."""
        return pkgutil.resolve_name(self.object)

    def defaults(self) -> Json:
        """Return each setting that the method takes, and its value if nobody gives one."""
        taken = inspect.signature(self.resolve()).parameters
        return {name: self.settings.get(name, taken[name].default) for name in taken}

    def make(self, **settings: Any) -> Any:
        """Return an instance of `object`."""
        return self.resolve()(**{**self.settings, **settings})

    def classifier(self, **settings: Any) -> Any:
        """Return what `train` and `compare` fit."""
        made = self.make(**settings)
        return made if self.builder is None else pkgutil.resolve_name(self.builder)(made)

    @property
    def privacy(self) -> str:
        """Whether it is private: "always", "never", or "optional" if an epsilon makes it so."""
        epsilon = self.defaults().get("epsilon", False)
        return "never" if epsilon is False else "optional" if epsilon is None else "always"
