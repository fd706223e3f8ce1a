"""`evenveil methods`."""

from evenveil.cli import flags
from evenveil.cli.output import emit

_REFERENCE = (
    "For reference: these reproduce papers, but in our benchmarks they do not beat their baseline, "
    "or another method above beats them."
)


def run(*, as_json: flags.AsJson = False) -> None:
    """List every method, the recommended ones first, with its papers and its guarantee."""
    from evenveil.catalogue import METHODS
    from evenveil.catalogue.method import RECOMMENDED, REFERENCE
    from evenveil.report.terminal import grid

    parts = [[m for m in METHODS if m.status == status] for status in (RECOMMENDED, REFERENCE)]
    tables = []
    for methods in parts:
        rows = ([m.name, m.area, m.summary, m.guarantee, ", ".join(m.papers)] for m in methods)
        tables.append(grid(["Name", "Area", "What it does", "Guarantee", "Papers"], rows))
        tables[-1].columns[0].no_wrap = True
    listed = [method.to_dict() for methods in parts for method in methods]
    emit(listed, as_json, [tables[0], _REFERENCE, tables[1]])
