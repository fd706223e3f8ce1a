"""`evenveil inspect`."""

from evenveil._base.atomic import check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, write_report


def run(
    model: flags.Model, /, *, report: flags.ReportFile = None, as_json: flags.AsJson = False
) -> None:
    """Show a model's guarantee, fairness, rule and scorecard. This spends no budget."""
    from evenveil.mitigation.saved import Saved
    from evenveil.report.views import model as view
    from evenveil.tasks.describe import describe

    check_outputs([report], [model])
    result = describe(Saved.read(model).model)
    write_report(result, report)
    emit(result, as_json, [*view.summary(result), *view.details(result)])
