"""Write docs/methods.md from the catalogue: `python -m tests.methods_page`."""

from pathlib import Path

from evenveil.tasks.catalogue import METHODS

PAGE = Path(__file__).parents[1] / "docs" / "methods.md"
HEAD = """\
# Every method

`evenveil methods` prints this list. "After" marks a method that departs from its papers; its
docstring says how. `train --method` and `compare` run the methods marked ✓.
"""


def page():
    lines = [HEAD]
    for area in dict.fromkeys(method.area for method in METHODS):
        lines += [f"## {area[0].upper()}{area[1:]}\n"]
        lines += [
            "| Name | In Python | What it does | Papers | Guarantee |",
            "|---|---|---|---|---|",
        ]
        for method in (method for method in METHODS if method.area == area):
            settings = ", ".join(f"{key}={value!r}" for key, value in method.settings.items())
            made = method.object.replace(":", ".") + (f"({settings})" if settings else "")
            papers = ("After " if method.fidelity == "after" else "") + ", ".join(method.papers)
            name = f"`{method.name}`" + " ✓" * method.trainable
            cells = [name, f"`{made}`", method.summary, papers, method.guarantee]
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
