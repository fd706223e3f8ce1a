"""`evenveil synthesize`."""

from pathlib import Path

from evenveil._base import DEFAULT_DELTA, check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, tell, write_report


def run(
    data: flags.Data,
    /,
    *,
    epsilon: float,
    out: Path,
    target: str | None = None,
    sensitive: list[str] | None = None,
    drop: list[str] | None = None,
    rows: int | None = None,
    repair: bool = False,
    method: str = "marginals",
    delta: flags.Delta = DEFAULT_DELTA,
    header: flags.Header = False,
    reading: flags.ReadingFlags = flags.ReadingFlags(),
    person: flags.Person = None,
    rows_per_person: flags.RowsPerPerson = 1,
    ledger: flags.LedgerFile = None,
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write a private synthetic table, from which anyone can learn at no further cost.

    Parameters
    ----------
    epsilon
        The privacy budget of this run.
    out
        Write the table here, and its guarantee to the same name plus .guarantee.json.
    target
        A column that models will predict. Its relations to the others are kept best.
    sensitive
        A column of groups, whose shares are kept best. Repeat it for several.
    drop
        A column to leave out. Repeat it for several.
    rows
        How many rows to write. Default: about as many as were used.
    repair
        Change the fewest labels that give every group the same shares of the target.
    method
        marginals (the default), or with torch, gan or convolutional-gan.
    """
    from evenveil.privacy.config import PrivacyConfig
    from evenveil.privacy.sidecar import sidecar_of
    from evenveil.release.synthesis.table import Wanted
    from evenveil.report.views import synthetic as view
    from evenveil.tasks.release.tables import generator_named, synthesize_file

    privacy = PrivacyConfig(epsilon, delta, person, rows_per_person, ledger)
    source = reading.table(data)
    check_outputs([out, sidecar_of(out), report], [source, reading.schema, ledger])
    wanted = Wanted(target, sensitive or (), drop or (), rows, repair, generator_named(method))
    with progress_bar() as progress:
        made = synthesize_file(source, out, wanted, reading.declared(header), privacy, progress)
    tell(f"Wrote {made.table.height:,} rows to {out}, and their guarantee to {sidecar_of(out)}")
    write_report(made.report, report)
    emit(made.report, as_json, view.summary(made.report))
