"""`evenveil inspect`."""

from evenveil._base import check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, write_report


def run(
    model: flags.Model, /, *, report: flags.ReportFile = None, as_json: flags.AsJson = False
) -> None:
    """Show a model's guarantee and what it has learned. This spends no budget."""
    from evenveil.report.terminal import view_of
    from evenveil.tasks.model_files.opening import describe_file

    check_outputs([report], [model])
    result = describe_file(model)
    view = view_of(result)
    write_report(result, report)
    emit(result, as_json, [*view.summary(result), *view.details(result)])
