"""`evenveil cluster`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evenveil._base import DEFAULT_DELTA, check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, tell, write_report


def run(
    data: flags.Data,
    /,
    *,
    sensitive: list[str],
    clusters: int = 8,
    out: Path | None = None,
    column: list[str] | None = None,
    drop: list[str] | None = None,
    ids: Annotated[str | None, Parameter(name="--id")] = None,
    tolerance: float | None = None,
    method: str | None = None,
    unscaled: bool = False,
    seed: int = 0,
    epsilon: float | None = None,
    delta: flags.Delta = DEFAULT_DELTA,
    reading: flags.ReadingFlags = flags.ReadingFlags(),
    person: flags.Person = None,
    rows_per_person: flags.RowsPerPerson = 1,
    ledger: flags.LedgerFile = None,
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
) -> None:
    """Cluster the rows so that every cluster holds about its share of every group.

    Parameters
    ----------
    sensitive
        A column of groups. Repeat it for several; each is bounded by itself.
    clusters
        How many clusters to find. Default: 8.
    out
        Write each row's cluster here. This file is never private.
    column
        A column to cluster by. Repeat it for several. Default: all with numbers or dates.
    drop
        A column to leave out. Repeat it for several.
    ids
        A column of ids to copy beside the labels.
    tolerance
        A group with a share r gets (1 - tolerance)·r to r/(1 - tolerance) of each cluster.
        Default: 0.2.
    method
        A clustering method; see evenveil methods.
    unscaled
        Take the columns as they are, rather than in standard deviations.
    seed
        Steers the starting centres, and never the privacy noise.
    epsilon
        Make the centres and the report private, at this budget.
    """
    from evenveil.privacy.config import optional_privacy
    from evenveil.report.views import clusters as view
    from evenveil.tables.io.writing import check_format, write_table
    from evenveil.tasks.cluster import ClusterConfig, cluster_file

    privacy = optional_privacy(epsilon, delta, person, rows_per_person, ledger)
    source = reading.table(data)
    check_outputs([out, report], [source, reading.schema, ledger])
    check_format(out or "")
    request = ClusterConfig(
        sensitive, clusters, column or (), drop or (), ids, method, tolerance, not unscaled, seed
    )
    with progress_bar("Cluster the rows"):
        labels, result = cluster_file(source, request, reading.declared(), privacy)
    if out is not None:
        write_table(labels, out)
        tell(f"Wrote {labels.height:,} labels to {out}. They are not private.")
    write_report(result, report)
    emit(result, as_json, view.summary(result))
