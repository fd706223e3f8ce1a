"""`evenveil probe`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evenveil._base import DEFAULT_DELTA, check_outputs
from evenveil.cli import flags
from evenveil.cli.output import emit, progress_bar, write_report


def run(
    model: Annotated[str, Parameter(help="A name on the Hugging Face hub, or a folder.")],
    /,
    *,
    crows: Path | None = None,
    winogender: Path | None = None,
    occupations: Path | None = None,
    swaps: Path | None = None,
    swap: Annotated[list[str] | None, Parameter(negative="")] = None,
    canaries: Path | None = None,
    epsilon: float | None = None,
    delta: flags.Delta = DEFAULT_DELTA,
    text: str = "text",
    kind: str | None = None,
    limit: int | None = None,
    encoding: str = "utf-8",
    report: flags.ReportFile = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure a language model's stereotypes, and what fine-tuning makes it remember.

    Parameters
    ----------
    crows
        A file of pairs like CrowS-Pairs, with the columns sent_more and sent_less.
    winogender
        The file of Winogender templates.
    occupations
        Winogender's file of each occupation's share of women.
    swaps
        A file of texts in which to swap group terms.
    swap
        A pair of terms, such as young=old. Repeat it for more. Default: words for men and women.
    canaries
        A file of texts to fine-tune a causal model on, with made-up secrets among them.
    epsilon
        The budget of that private fine-tuning.
    text
        The column of texts in those two files.
    kind
        masked, causal, entailment or similarity. Default: what the model says it is.
    encoding
        The encoding of the files, such as cp1252. Default: utf-8.
    limit
        Use at most this many cases of each file, evenly spaced. Default: all, or 200 for canaries.
    """
    from evenveil.report.views import probe as view
    from evenveil.tasks.probe import Probes, probe

    check_outputs([report], [crows, winogender, occupations, swaps, canaries])
    asked = Probes(
        crows, winogender, occupations, swaps, swap, canaries, epsilon, delta, text, limit, encoding
    )
    with progress_bar("Load the model") as progress:
        result = probe(model, kind, asked, progress)
    write_report(result, report)
    emit(result, as_json, view.summary(result))
