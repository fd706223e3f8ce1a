"""A package's public names, listed once in its stub and imported on first use.

Parameters that mean the same everywhere are described once, in parameters.toml. An export's
docstring gains those that it does not describe itself.
"""

import contextlib
import functools
import inspect
import re
import textwrap
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lazy_loader

_HEADING = "Parameters\n----------"
_NEXT_SECTION = re.compile(r"\n\n(?=\w+\n-{3,}\n)")


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], Any], list[str]]:
    """Return the package's `__getattr__`, `__dir__` and `__all__`."""
    find, listed, names = lazy_loader.attach_stub(package, file)
    return lambda name: _documented(find(name)), listed, names


def describes(doc: str, parameter: str) -> bool:
    """Say whether a docstring has an entry for the parameter, or names it in its prose."""
    return bool(re.search(rf"`{parameter}[`=\[ ]|^\s*(\w+, )*{parameter}(, \w+)*$", doc, re.M))


@functools.cache
def _shared() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("parameters.toml").read_text("utf-8"))


def _documented(thing: Any) -> Any:
    doc, taken = inspect.cleandoc(thing.__doc__ or ""), list[str]()
    with contextlib.suppress(ValueError):  # an exception class has no signature
        taken = list(inspect.signature(thing).parameters)
    known = _shared()["everywhere"] | _shared().get(thing.__module__.split(".")[1], {})
    entries = [
        f"{name}\n{textwrap.indent(textwrap.fill(known[name], 92), '    ')}"
        for name in taken
        if name in known and not describes(doc, name)
    ]
    if entries:
        first, *sections = _NEXT_SECTION.split(doc)
        own = sections.pop(0) if sections and sections[0].startswith(_HEADING) else _HEADING
        thing.__doc__ = "\n\n".join([first, "\n".join([own, *entries]), *sections])
    return thing
