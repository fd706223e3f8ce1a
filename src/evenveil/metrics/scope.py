"""How the rows behind a table of counts stand to the people whom a verdict is about."""

from dataclasses import dataclass, replace

from evenveil.tables.headcount import NEGLIGIBLE_SHARE, Headcount


@dataclass(frozen=True)
class LeftOut:
    """Rows that are in no count, so that a whole group could be among them. They `lack` this."""

    lack: str
    count: Headcount


@dataclass(frozen=True)
class Scope:
    """`design_effect` is how many rows say at least as much as one independent row (Kish 1965).

    Each of the `doubts` is a sentence on why these counts cannot earn a pass. Those of
    `synthetic` rows earn no verdict at all. `unlabelled` is a doubt about notions that use labels.
    Rows that are weighted count for at most `weight_cap`.
    """

    design_effect: float = 1.0
    left_out: LeftOut | None = None
    doubts: tuple[str, ...] = ()
    synthetic: bool = False
    unlabelled: str | None = None
    weight_cap: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.design_effect < 1e15:
            raise ValueError("the design effect is out of range")

    @classmethod
    def of(cls, rows_per_unit: int, left_out: Headcount | None, lack: str) -> "Scope":
        """A unit's rows may all be alike, and under privacy nobody looks whether they are."""
        return cls(float(rows_per_unit), LeftOut(lack, left_out) if left_out else None)

    def doubting(self, *doubts: str | None) -> "Scope":
        return replace(self, doubts=(*self.doubts, *filter(None, doubts)))

    def objections(self, rows: float) -> list[str]:
        """Say what stands in the way of a pass, if the counts hold this many `rows`."""
        left = self.left_out
        if left is None or not (left.count.shown and left.count.rows > NEGLIGIBLE_SHARE * rows):
            return list(self.doubts)
        return [*self.doubts, f"{left.count} have no {left.lack}, and are in no figure."]
