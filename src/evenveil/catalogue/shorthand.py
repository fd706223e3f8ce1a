"""A short way to list an area's methods, where several are options of one class."""

from collections.abc import Callable, Mapping
from typing import Any

from evenveil.catalogue.method import Method


def entries(
    area: str, package: str, classes: Mapping[str, tuple[str | None, str]]
) -> Callable[..., Method]:
    """Return a maker of entries. `classes` gives each public name's kind and guarantee."""

    def entry(name: str, made: str, papers: str, summary: str, /, **settings: Any) -> Method:
        """`papers` starts with "after" where the code departs from them."""
        (kind, guarantee), cited = classes[made], papers.removeprefix("after ")
        fidelity, listed = "reproduces" if cited == papers else "after", tuple(cited.split(", "))
        home = made if ":" in made else f"{package}:{made}"
        return Method(name, area, home, listed, guarantee, fidelity, summary, False, kind, settings)

    return entry
