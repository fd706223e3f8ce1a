"""A ledger, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from evenveil._base import Result
from evenveil.report.terminal import grid


def summary(account: Result) -> Iterator[RenderableType]:
    def cost(amounts: Result) -> list[str]:
        return [f"{amounts['epsilon']:g}", f"{amounts['delta']:g}"]

    totals = ([name.capitalize(), *cost(account[name])] for name in ("cap", "spent", "remaining"))
    yield grid(["", "ε", "δ"], totals)
    if account["spent"]["epsilon"] < account["sum"]["epsilon"]:
        yield (
            f"The charges add up to ε = {account['sum']['epsilon']:g}, and cost less together. "
            "What remains is for a release of any kind; one with Gaussian noise may get more."
        )
    if account["reserved"]:
        yield f"Of the cap on δ, {account['reserved']:g} is set aside for counting them together."
    if account["charges"]:
        charges = ([c["time"], c["purpose"], c["unit"], *cost(c)] for c in account["charges"])
        yield ""
        yield grid(["Time", "Purpose", "For each", "ε", "δ"], charges)
