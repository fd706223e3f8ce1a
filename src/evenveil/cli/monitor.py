"""`evenveil monitor`."""

from typing import Annotated

from cyclopts import Parameter

from evenveil._base import DEFAULT_DELTA, check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, status_of, write_report

_PRIVACY = "Privacy"


def run(
    model: flags.Model,
    *data: flags.Parts,
    by: str | None = None,
    every: str | None = None,
    target: str | None = None,
    ids: flags.Ids = None,
    person: flags.Person = None,
    rows_per_person: flags.RowsPerPerson = 1,
    epsilon: Annotated[float | None, Parameter(group=_PRIVACY)] = None,
    delta: Annotated[flags.Delta, Parameter(group=_PRIVACY)] = DEFAULT_DELTA,
    ledger: Annotated[flags.LedgerFile, Parameter(group=_PRIVACY)] = None,
    check: bool = False,
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
    reading: flags.ReadingFlags = flags.ReadingFlags(),
) -> int:
    """Show, period by period, which columns have drifted and how fair a model's decisions are.

    Parameters
    ----------
    by
        The column that holds each row's period. Without it, all rows are one period.
    every
        Cut the dates in --by into periods: day, week, month, quarter or year.
    target
        The column of true labels, blank where none has arrived yet.
    epsilon
        Make the report private at this budget, for all periods together. Without it the figures
        are exact.
    check
        Exit with 1 if anything has drifted or a verdict is fail, and 3 if one is inconclusive.
    """
    from evenveil.privacy.config import optional_privacy
    from evenveil.report.views import monitor as view
    from evenveil.tables.io.batches import table_paths
    from evenveil.tasks.monitor.rows import MonitorConfig
    from evenveil.tasks.monitor.run import monitor_files, open_scorecard

    config = MonitorConfig(by, every, target, person, rows_per_person, ids)
    privacy = optional_privacy(epsilon, delta, *config.unit(epsilon is not None), ledger)
    sources = reading.tables(data)
    check_outputs([report], [*table_paths(sources), model, reading.schema, ledger])
    with progress_bar("Compare the periods"):
        result = monitor_files(open_scorecard(model), sources, config, reading.declared(), privacy)
    write_report(result, report)
    emit(result, as_json, view.summary(result))
    return status_of(result, check)
