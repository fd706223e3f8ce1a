"""`evenveil train`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evenveil._base.atomic import check_outputs
from evenveil._base.defaults import DEFAULT_DELTA
from evenveil._base.errors import InputError
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, tell, warn, write_report


def run(
    data: flags.Data,
    /,
    *,
    target: str,
    positive: Annotated[str, Parameter(allow_leading_hyphen=True)],
    sensitive: flags.Sensitive,
    epsilon: float,
    out: Path,
    fairness: str = "demographic-parity",
    max_gap: float | None = None,
    group_blind: bool = False,
    delta: flags.Delta = DEFAULT_DELTA,
    drop: list[str] | None = None,
    schema: flags.SchemaFile = None,
    person: flags.Person = None,
    rows_per_person: flags.RowsPerPerson = 1,
    ledger: flags.LedgerFile = None,
    test: Path | None = None,
    method: str | None = None,
    report: flags.ReportFile = None,
    report_test: bool = False,
    as_json: flags.AsJson = False,
) -> None:
    """Train a private and fair model on a raw table.

    Parameters
    ----------
    target
        The column to predict.
    positive
        The value of the target that counts as positive.
    epsilon
        The privacy budget of this run. Smaller is more private; 1 is a common choice.
    out
        Write the model here.
    fairness
        demographic-parity (the default), equal-opportunity, equalized-odds or none.
    max_gap
        The largest gap to accept, such as 0.1. By default, aim for no gap and judge at 0.05.
    group_blind
        Make a model that reads no sensitive column when it decides.
    drop
        A column to leave out. Repeat it for several.
    test
        A file of held-out rows to audit. Its figures are exact, so they are only printed.
    method
        A training method; see evenveil methods.
    report_test
        Put the exact figures of --test in the report too, marked as not private.
    """
    from evenveil.metrics.gaps import notion_named
    from evenveil.mitigation.model import Goal
    from evenveil.privacy.terms import Terms
    from evenveil.report.views import model as view
    from evenveil.tables.schema import as_schema
    from evenveil.tasks.catalogue import check_trainable
    from evenveil.tasks.catalogue.fair import DEFAULT_METHOD
    from evenveil.tasks.describe import describe
    from evenveil.tasks.train import Columns, audit_held_out, train_file

    terms = Terms(epsilon, delta, person, rows_per_person, ledger)
    goal = Goal(notion_named(fairness), max_gap, group_blind)
    check_trainable(method or DEFAULT_METHOD)
    check_outputs([out, report], [data, schema, ledger, test])
    if report_test and not (test and report):
        raise InputError("--report-test needs both --test and --report.")
    columns = Columns(target, positive, sensitive, drop or ())

    with progress_bar() as progress:
        saved, held_out = train_file(data, columns, goal, as_schema(schema), terms, test, progress)
    saved.write(out)
    tell(f"Wrote the model to {out}")
    shown = result = describe(saved.model)
    if held_out is not None:
        try:
            shown = {**result, "test": audit_held_out(saved.model, held_out)}
        except InputError as error:  # the budget is spent and the model is sound: keep it
            warn(f"The test file could not be audited. {error}")
    write_report(shown if report_test else result, report)
    emit(shown, as_json, view.summary(shown))
