"""`evenveil adjust`."""

from pathlib import Path

from evenveil._base import check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, tell, write_report


def run(
    model: flags.Model,
    /,
    *,
    out: Path,
    select: flags.Select = None,
    cost: flags.Cost = None,
    fairness: str | None = None,
    max_gap: float | None = None,
    min_ratio: flags.MinRatio = None,
    lottery: bool | None = None,
    no_lottery: bool = False,
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
) -> None:
    """Give a model another decision rule. This needs no rows, and spends no budget.

    Parameters
    ----------
    out
        Write the new model here.
    fairness
        demographic-parity, equal-opportunity, equalized-odds or none. Default: as the model has it.
    max_gap
        The largest gap to accept. Default: as the model has it.
    lottery
        Let a draw decide for some rows.
    no_lottery
        Use no draws, though the model was trained with --lottery.
    """
    from evenveil.report.terminal import view_of
    from evenveil.tasks.model_files.adjust import adjust_file

    check_outputs([out, report], [model])
    asked = {"select": select, "cost": cost, "fairness": fairness, "max_gap": max_gap}
    drawn = False if no_lottery else lottery
    result = adjust_file(model, out, **asked, min_ratio=min_ratio, lottery=drawn)
    tell(f"Wrote the model to {out}")
    write_report(result, report)
    emit(result, as_json, view_of(result).summary(result))
