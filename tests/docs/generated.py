"""Write the pages that come from the code: `python -m tests.docs.generated`."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import evenveil
from evenveil.catalogue import METHODS, methods_in
from evenveil.catalogue.method import REFERENCE

DOCS = Path(__file__).parents[2] / "docs"
_NAMES = [found.name for found in pkgutil.iter_modules(evenveil.__path__, "evenveil.")]
_MODULES = map(importlib.import_module, ["evenveil", *(n for n in _NAMES if "._" not in n)])
PACKAGES = [package for package in _MODULES if hasattr(package, "__all__")]
API_HEAD = """\
# API reference

These names are public. A program that uses them as documented keeps working in later releases,
unless the [changelog](../CHANGELOG.md) gives an upgrade step. Anything else may change.
`help(name)` describes each one and all of its parameters.
"""
METHODS_HEAD = """\
# Every method

`evenveil methods` prints this list. "After" marks a method that departs from its papers; its
docstring says how. `train --method` and `compare` run the methods marked ✓.

Each area lists its recommended methods first. One marked "reference" reproduces a paper, but in our
benchmarks it does not beat its baseline, or another method here beats it outright.
"""


def methods():
    lines = [METHODS_HEAD]
    for area in dict.fromkeys(method.area for method in METHODS):
        lines += [f"## {area[0].upper()}{area[1:]}\n"]
        lines += [
            "| Name | In Python | What it does | Papers | Guarantee |",
            "|---|---|---|---|---|",
        ]
        for method in sorted(methods_in(area), key=lambda method: method.status == REFERENCE):
            settings = ", ".join(f"{key}={value!r}" for key, value in method.settings.items())
            made = method.object.replace(":", ".") + (f"({settings})" if settings else "")
            papers = ("After " if method.fidelity == "after" else "") + ", ".join(method.papers)
            name = f"`{method.name}`" + " ✓" * method.trainable
            name += " (reference)" * (method.status == REFERENCE)
            cells = [name, f"`{made}`", method.summary, papers, method.guarantee]
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


def api():
    lines = [API_HEAD]
    for package in PACKAGES:
        lines.append(f"## {package.__name__}\n")
        lines += [_entry(name, getattr(package, name)) for name in sorted(package.__all__)]
        lines.append("")
    return "\n".join(lines)


def _entry(name, thing):
    summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
    if not inspect.isclass(thing):
        return f"- **`{name}`**`{_signature(thing)}`\n  {summary}"
    own = [
        f"`{method}{_signature(function)}`"
        for method, function in inspect.getmembers(thing, inspect.isroutine)
        if not method.startswith("_") and getattr(function, "__module__", "").startswith("evenveil")
    ]
    made = "" if issubclass(thing, BaseException) else f"`{_signature(thing)}`"
    return f"- **`{name}`**{made}\n  {summary}" + f"\n  Methods: {', '.join(own)}." * bool(own)


def _signature(function):
    """Leave out the types, and whatever prints otherwise from one run or Python to the next."""
    plain = (bool, int, float, str, tuple, type(None), type(inspect.Parameter.empty))
    shown = [
        p.replace(annotation=p.empty, default=p.default if isinstance(p.default, plain) else ...)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and not p.name.startswith("_")
    ]
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


PAGES = {"methods.md": methods, "api.md": api}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write(), encoding="utf-8")
