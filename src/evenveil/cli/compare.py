"""`evenveil compare`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from evenveil._base import DEFAULT_DELTA, InputError, PathLike, check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, write_report


def run(
    data: flags.Data,
    /,
    *,
    target: str,
    positive: Annotated[str, Parameter(allow_leading_hyphen=True)],
    sensitive: flags.Sensitive,
    method: list[str] | None = None,
    epsilon: list[float] | None = None,
    max_gap: list[float] | None = None,
    fairness: str = "demographic-parity",
    accept_gap: float | None = None,
    group_blind: bool = False,
    alternatives: bool = False,
    select: flags.Select = None,
    repeats: int = 5,
    jobs: int | None = None,
    checkpoint: Path | None = None,
    delta: flags.Delta = DEFAULT_DELTA,
    drop: list[str] | None = None,
    reading: flags.ReadingFlags = flags.ReadingFlags(),
    person: flags.Person = None,
    rows_per_person: flags.RowsPerPerson = 1,
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
) -> None:
    """Compare methods by privacy, fairness and accuracy. The figures are not private.

    Parameters
    ----------
    target
        The column to predict.
    positive
        The value of the target that counts as positive.
    method
        A method to try; see evenveil methods. Repeat it for several. Default:
        private-fair-scorecard, fair-thresholds and reweighing.
    epsilon
        A privacy budget to try. Repeat it for several. Default: 0.3, 1 and 3.
    max_gap
        A tolerance to train with. Repeat it for several. Default: 0, 0.05 and 0.1.
    fairness
        demographic-parity (the default), equal-opportunity or equalized-odds.
    accept_gap
        The largest held-out gap that the recommendation may have. Default: 0.05, and for parity
        the four-fifths rule too.
    group_blind
        Try only models that read no sensitive column when they decide.
    alternatives
        Search for less discriminatory alternatives to a plain scorecard, at one --epsilon (by
        default 1), and write the record of that search.
    repeats
        How many random splits to average over. Default: 5.
    jobs
        How many fits to run at once. Default: one for each processor.
    checkpoint
        Keep each finished fit's figures here, and skip those that it already holds.
    drop
        A column to leave out. Repeat it for several.
    """
    from evenveil.catalogue import check_trainable
    from evenveil.report.terminal import view_of
    from evenveil.scorecard.roles import ColumnSpec
    from evenveil.tasks.compare import Grid, compare_file
    from evenveil.tasks.compare.alternatives import search_alternatives
    from evenveil.tasks.compare.grid import EPSILONS, TOLERANCES

    source = reading.table(data)
    check_outputs([report, checkpoint], [source, reading.schema])
    if select is not None and not alternatives:
        raise InputError("--select goes with --alternatives.")
    tried = (method or (), epsilon or ((1.0,) if alternatives else EPSILONS), max_gap or TOLERANCES)
    grid = Grid(*tried, fairness, accept_gap, repeats, delta, person, rows_per_person, group_blind)
    columns, schema = ColumnSpec(target, positive, sensitive, drop or ()), reading.declared()

    def command(own: dict[str, Any], dropped: str | None = None) -> str:
        private = own["epsilon"] is not None
        given = {
            "target": target,
            "positive": positive,
            "sensitive": sensitive,
            "drop": [*(drop or ()), dropped],
            **reading.given(),
            **own,
            "no-privacy": not private,
            "delta": private and delta != DEFAULT_DELTA and delta,
            "person": private and person,
            "rows-per-person": private and rows_per_person != 1 and rows_per_person,
            "out": "model.evenveil",
        }
        return _train_command(source, given)

    with progress_bar() as progress:
        if alternatives:
            result = search_alternatives(
                source, columns, grid, select, schema, checkpoint, jobs, progress
            )
        else:
            result = compare_file(source, columns, grid, schema, checkpoint, jobs, progress)
    if alternatives:
        for each in [result["baseline"], *result["alternatives"]]:
            aim = {"fairness": each["fairness"], "max-gap": each["max_gap"], "select": select}
            own = {**aim, "group-blind": each["group_blind"], "epsilon": result["epsilon"]}
            each["command"] = command(own, each["drop"])
    elif best := result["recommendation"]:
        own = {
            "method": best["method"],
            "fairness": "fairness" in check_trainable(best["method"]).defaults() and fairness,
            "max-gap": best["max_gap"],
            "group-blind": group_blind,
            "epsilon": best["epsilon"],
        }
        result["recommendation"] = {**best, "command": command(own)}
    write_report(result, report)
    emit(result, as_json, view_of(result).summary(result))


def _train_command(data: PathLike, given: dict[str, Any]) -> str:
    words = ["evenveil", "train", str(data)]
    for flag, values in given.items():
        for value in values if isinstance(values, list) else [values]:
            if value is not None and value is not False:
                words += [f"--{flag}"] if value is True else [f"--{flag}", str(value)]
    return shlex.join(words)
