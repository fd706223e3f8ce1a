"""`evenveil study`."""

from typing import Annotated

from cyclopts import Parameter

from evenveil._base import InputError, check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, write_report


def run(
    name: str | None = None,
    data: str | None = None,
    /,
    *,
    target: str = "",
    positive: Annotated[str, Parameter(allow_leading_hyphen=True)] = "",
    sensitive: flags.Sensitive | None = None,
    drop: list[str] | None = None,
    reading: flags.ReadingFlags = flags.ReadingFlags(),
    seeds: int | None = None,
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
) -> None:
    """Rerun a published finding, and say whether it held. The figures are not private.

    Parameters
    ----------
    name
        The study. Without one, they are listed.
    data
        A table's file, or a database's URL. Default: the bundled Adult census data.
    target
        The column to predict.
    positive
        The value of the target that counts as positive.
    drop
        A column to leave out. Repeat it for several.
    seeds
        How many times to run it, each with its own split and noise. Default: the study's own.
    """
    from evenveil.report.views import study as view
    from evenveil.scorecard.roles import ColumnSpec
    from evenveil.studies.run import listed, run_study

    if name is None:
        if any([target, positive, sensitive, drop, reading.given(), seeds is not None, report]):
            raise InputError("Name the study to run. evenveil study lists them.")
        emit(studies := listed(), as_json, view.listing(studies))
        return
    if data is None and reading.query is not None:
        raise InputError("--query needs a database. Give its URL after the study's name.")
    source = None if data is None else reading.table(data)
    check_outputs([report], [source, reading.schema])
    columns = ColumnSpec(target, positive, sensitive or (), drop or ())
    with progress_bar() as progress:
        result = run_study(name, source, columns, reading.declared(), seeds, progress)
    write_report(result, report)
    emit(result, as_json, view.summary(result))
