"""`evenveil audit`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evenveil._base.atomic import check_outputs
from evenveil._base.defaults import DEFAULT_DELTA
from evenveil._base.errors import InputError
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, write_report

_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def run(
    data: flags.Data,
    /,
    *,
    sensitive: flags.Sensitive,
    target: str | None = None,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    prediction: str | None = None,
    score: str | None = None,
    threshold: float | None = None,
    model: Path | None = None,
    ids: flags.Ids = None,
    fairness: str | None = None,
    max_gap: float | None = None,
    check: bool = False,
    epsilon: float | None = None,
    delta: flags.Delta = DEFAULT_DELTA,
    schema: flags.SchemaFile = None,
    person: flags.Person = None,
    rows_per_person: flags.RowsPerPerson = 1,
    ledger: flags.LedgerFile = None,
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
) -> int:
    """Measure how fair any model's decisions are, and how sure that is.

    Parameters
    ----------
    target
        The column of true labels. Without it, only selection rates are compared.
    positive
        The label that counts as positive. Needed unless labels are 0/1, -1/1 or true/false.
    prediction
        A column of decisions.
    score
        A column of scores, to cut at --threshold.
    threshold
        A score at or above this is positive.
    model
        A model file whose decisions to audit.
    fairness
        The notion that the verdict is about. Default: the one --model enforces, or else all.
    max_gap
        The largest gap that passes. Default: that of --model, or else 0.05.
    check
        Exit with 1 if the verdict is fail and 3 if it is inconclusive.
    epsilon
        Make the audit private at this budget. Without it the figures are exact.
    """
    from evenveil.mitigation.saved import Saved
    from evenveil.privacy.terms import optional_terms
    from evenveil.report.views import audit as view
    from evenveil.tables.schema import as_schema
    from evenveil.tasks.audit import Question, audit_file

    if [prediction, score, model].count(None) != 2:
        raise InputError("Give exactly one of --prediction, --score and --model.")
    if (score is None) != (threshold is None):
        raise InputError("--score and --threshold go together.")
    if ids is not None and model is None:
        raise InputError("--id keys a model's randomised decisions, so it goes with --model.")
    terms = optional_terms(epsilon, delta, person, rows_per_person, ledger)
    check_outputs([report], [data, model, schema, ledger])
    question = Question(
        tuple(sensitive),
        target,
        positive,
        prediction if score is None else score,
        threshold,
        None if model is None else Saved.read(model).model,
        ids,
        max_gap,
        fairness,
    )
    with progress_bar("Count the decisions"):
        result = audit_file(data, question, as_schema(schema), terms)
    write_report(result, report)
    emit(result, as_json, view.summary(result))
    return _STATUS[result["verdict"]] if check else 0
