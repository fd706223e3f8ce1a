"""`evenveil plan`."""

from evenveil._base import DEFAULT_DELTA, InputError
from evenveil.cli import flags
from evenveil.cli.output import emit


def run(
    *,
    group_size: list[int],
    epsilon: float | None = None,
    delta: flags.Delta = DEFAULT_DELTA,
    gap: float | None = None,
    max_gap: float | None = None,
    fairness: str = "demographic-parity",
    rate: float = 0.5,
    base_rate: float = 0.5,
    as_json: flags.AsJson = False,
) -> None:
    """Say from public sizes alone whether an audit could show a gap. It costs no budget.

    Parameters
    ----------
    group_size
        About how many rows a group has. Repeat it for each group.
    epsilon
        The budget that the audit would have.
    gap
        The true gap that you want to be able to show. Default: --max-gap plus 0.05.
    max_gap
        The largest gap that passes. Default: 0.05, and for parity the four-fifths rule too.
    fairness
        demographic-parity (the default), equal-opportunity or equalized-odds.
    rate
        About what share get the positive decision. Default: 0.5, the hardest case.
    base_rate
        About what share have the positive label. Default: 0.5.
    """
    from evenveil.metrics.gaps import notion_named, tolerance
    from evenveil.report.views import plan as view
    from evenveil.tasks.audit.plan import Guess, plan_audit

    notion = notion_named(fairness)
    if notion is None:
        raise InputError("A plan needs a notion of fairness.")
    gap = round(tolerance(max_gap) + 0.05, 12) if gap is None else gap
    result = plan_audit(Guess(group_size, notion, gap, max_gap, rate, base_rate), epsilon, delta)
    emit(result, as_json, view.summary(result))
