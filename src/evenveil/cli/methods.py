"""`evenveil methods`."""

from evenveil.cli import flags
from evenveil.cli.output import emit


def run(*, as_json: flags.AsJson = False) -> None:
    """List every method, with its papers and its guarantee."""
    from evenveil.catalogue import METHODS
    from evenveil.report.terminal import grid

    rows = ([m.name, m.area, m.summary, m.guarantee, ", ".join(m.papers)] for m in METHODS)
    table = grid(["Name", "Area", "What it does", "Guarantee", "Papers"], rows)
    table.columns[0].no_wrap = True
    emit([method.to_dict() for method in METHODS], as_json, [table])
