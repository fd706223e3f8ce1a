"""`evenveil ledger`."""

from pathlib import Path

from evenveil.cli import flags
from evenveil.cli.output import emit


def run(
    file: Path,
    /,
    *,
    epsilon: float | None = None,
    delta: float | None = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make a ledger with a cap on the privacy budget, or show what one has spent.

    Parameters
    ----------
    file
        The ledger file.
    epsilon
        Make the ledger, with this cap on the total ε.
    delta
        The cap on the total δ of a new ledger. Default: 1e-4.
    """
    from evenveil.privacy.ledger import Ledger
    from evenveil.report.views import ledger as view

    account = Ledger(file, epsilon, delta).to_dict()
    emit(account, as_json, view.summary(account))
