"""The privacy settings of one release, checked before any row is read."""

import numbers
from dataclasses import dataclass

from evenveil._base import DEFAULT_DELTA, InputError, PathLike, listing
from evenveil.privacy.accounting.filter import Gaussian
from evenveil.privacy.accounting.gdp import check_privacy
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed, Noise
from evenveil.tables.schema import Schema
from evenveil.tables.table import Receipt

MAX_ROWS_PER_PERSON = 1_000


@dataclass(frozen=True)
class PrivacyConfig:
    """`person` names the column that says whose row each is; without it the unit is the row.

    With `protected_columns`, nothing else is protected: neighbours differ in those
    values of one unit.
    """

    epsilon: float
    delta: float = DEFAULT_DELTA
    person: str | None = None
    rows_per_person: int = 1
    ledger: Ledger | PathLike | None = None
    noise: InsecureSeed | None = None
    protected_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_privacy(self.epsilon, self.delta)
        cap = self.rows_per_person
        if not isinstance(cap, numbers.Integral) or not 1 <= cap <= MAX_ROWS_PER_PERSON:
            raise InputError(
                f"rows_per_person must be a whole number from 1 to {MAX_ROWS_PER_PERSON:,}."
            )
        if self.person is None and cap != 1:
            raise InputError("rows_per_person needs the column that identifies each person.")
        if self.ledger is not None and self.noise is not None:
            raise InputError(
                "A result with repeatable noise has no epsilon, so a ledger cannot cover it. "
                "Drop noise= or ledger=."
            )
        # numpy's narrow types would spread into the accounting, and round or wrap around there.
        object.__setattr__(self, "epsilon", float(self.epsilon))
        object.__setattr__(self, "delta", float(self.delta))
        object.__setattr__(self, "rows_per_person", int(cap))

    @property
    def unit(self) -> str:
        """A ledger refuses to add up releases whose units differ."""
        whole = "row" if self.person is None else "person"
        return f"{whole}'s sensitive value" if self.protected_columns else whole

    @property
    def max_contributions(self) -> int:
        """How many rows must be added or removed to turn a table into its neighbour."""
        return self.rows_per_person * (2 if self.protected_columns else 1)

    @property
    def neighbours(self) -> str:
        return f"{'change' if self.protected_columns else 'add or remove'} one {self.unit}"

    @property
    def limits(self) -> str:
        """Say what a guarantee for some columns alone leaves out."""
        return (
            f"Only {listing(self.protected_columns)} is protected. Who is in the table, the number "
            "of rows and every other column, labels included, are not protected at all, and "
            "neither is what they suggest about the protected value."
        )

    def charge(self, purpose: str, schema: Schema, gaussian: Gaussian | None = None) -> Noise:
        """Charge the ledger in full, and only then hand out noise and a receipt for the rows.

        `gaussian` must cover all that this charge pays for. Without it, the release may be of any
        kind.
        """
        if not schema.public:
            raise InputError(
                "The schema is marked as read from the data (public = false), so using it would "
                "leak. Review it and set public = true, or leave it out and let the columns be "
                "discovered privately."
            )
        noise = Noise(self.noise)
        if self.ledger is not None:
            ledger = self.ledger if isinstance(self.ledger, Ledger) else Ledger(self.ledger)
            ledger.charge(self.epsilon, self.delta, purpose, self.unit, gaussian=gaussian)
        noise.receipt = Receipt()
        return noise


def optional_privacy(
    epsilon: float | None,
    delta: float,
    person: str | None,
    rows_per_person: int,
    ledger: Ledger | PathLike | None,
    noise: InsecureSeed | None = None,
) -> PrivacyConfig | None:
    """Return None for an exact run, and refuse settings that would suggest it is private."""
    if epsilon is not None:
        return PrivacyConfig(epsilon, delta, person, rows_per_person, ledger, noise)
    if (delta, person, rows_per_person, ledger, noise) != (DEFAULT_DELTA, None, 1, None, None):
        raise InputError(
            "Without an epsilon the result is exact and not private, so delta, person, ledger "
            "and noise do not apply. Give an epsilon."
        )
    return None
