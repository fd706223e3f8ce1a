"""The ledger: a cap on all that is ever released from one data set."""

import datetime
import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

from evenveil._base import BudgetError, InputError, Json, PathLike, write_new
from evenveil.privacy.accounting.filter import Account, Charge, Gaussian, Line
from evenveil.privacy.accounting.gdp import gaussian_delta

FORMAT, _RESULT_FORMAT = 2, 1  # of the file, and of `to_dict`
DEFAULT_DELTA_CAP = 1e-4
_APPLICATION = int.from_bytes(b"EVNL")

# Amounts are decimal text, added as fractions: ten charges of 0.1 fit a cap of 1 exactly.
_FORMAT_1 = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = 1;
CREATE TABLE cap (epsilon TEXT NOT NULL, delta TEXT NOT NULL);
CREATE TABLE charges (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, purpose TEXT NOT NULL, unit TEXT NOT NULL,
    epsilon TEXT NOT NULL, delta TEXT NOT NULL);
CREATE TRIGGER no_refund BEFORE DELETE ON charges BEGIN SELECT RAISE(ABORT, 'no refunds'); END;
CREATE TRIGGER no_edit BEFORE UPDATE ON charges BEGIN SELECT RAISE(ABORT, 'no refunds'); END;
"""
# A Gaussian charge has `mu` and `failure`. The one before which the filter's line was opened has
# `reserve` and `exponent`. Charges of format 1 have none of them, and so count as of any kind.
_ADDED_IN_FORMAT_2 = ("mu", "failure", "reserve", "exponent")


class Ledger:
    """A SQLite file that counts the (ε, δ) of every release and refuses to pass its cap.

    All releases together are private at the cap, even if each was chosen from the results of those
    before it. They never cost more ε than their sum, and those with Gaussian noise cost much less;
    the argument is in `evenveil.privacy.accounting.filter`. Keep the file on a local disk, because
    SQLite's locks cannot be trusted on a network drive.

    `Ledger(path, epsilon=3)` makes one, or opens one that has this cap; `Ledger(path)` opens one.
    The object holds only the path, so clones, pickles and other processes share the account. `path`
    names the file, and `epsilon` and `delta` are the cap.

    Examples
    --------
    >>> import evenveil as ev, evenveil.privacy
    >>> ledger = ev.Ledger("people.ledger", epsilon=3)
    >>> released = evenveil.privacy.count(range(1000), epsilon=1, ledger=ledger)
    >>> ledger.remaining[0]
    2.0
    """

    def __init__(
        self, path: PathLike, epsilon: float | None = None, delta: float | None = None
    ) -> None:
        self.path = Path(os.path.realpath(path))
        if epsilon is not None:
            _check_amount(epsilon, delta or 0.0)
            if not self.path.exists():
                self._create(epsilon, DEFAULT_DELTA_CAP if delta is None else delta)
        cap = self.cap
        if epsilon not in (None, cap[0]) or delta not in (None, cap[1]):
            raise InputError(
                f"The ledger {path} already exists with a cap of epsilon {cap[0]:g} and delta "
                f"{cap[1]:g}. A cap cannot be changed."
            )

    def __repr__(self) -> str:
        return f"Ledger({str(self.path)!r})"

    def __sklearn_clone__(self) -> "Ledger":
        return self

    @property
    def cap(self) -> tuple[float, float]:
        """The most (ε, δ) that may be spent."""
        return self._pair("cap")

    @property
    def spent(self) -> tuple[float, float]:
        """The (ε, δ) charged so far, for all releases together."""
        return self._pair("spent")

    @property
    def remaining(self) -> tuple[float, float]:
        """The (ε, δ) that is left for a release of any kind. A Gaussian one may get more."""
        return self._pair("remaining")

    def charge(
        self,
        epsilon: float,
        delta: float,
        purpose: str,
        unit: str = "row",
        *,
        gaussian: Gaussian | None = None,
    ) -> None:
        """Record a release for good, or raise `BudgetError` and record nothing.

        Only an accountant that holds the whole release to it may pass `gaussian`. A ledger of an
        older format is brought up to date in the same transaction.
        """
        charge = _checked(epsilon, delta, gaussian)
        with self._transaction("IMMEDIATE") as database:
            line = self._admit(database, charge, unit)
            _migrate(database)
            amounts = (
                *(epsilon, delta),
                *((gaussian.mu, gaussian.failure) if gaussian else (None, None)),
                *((float(line.reserve), line.exponent) if line else (None, None)),
            )
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            database.execute(
                "INSERT INTO charges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (now, purpose, unit, *(None if n is None else _text(n) for n in amounts)),
            )

    def affords(self, epsilon: float, delta: float, *, gaussian: Gaussian | None = None) -> bool:
        """Say whether such a release would fit under the cap now. Nothing is recorded."""
        charge = _checked(epsilon, delta, gaussian)
        with self._transaction("DEFERRED") as database:
            return _replay(database)[0].affords(charge)

    def to_dict(self) -> Json:
        """Return the cap, what is spent, what remains and every charge.

        `sum` adds up the charges' own ε and δ, and `reserved` is the δ that the filter holds back.
        """

        def amounts(epsilon: Fraction, delta: Fraction) -> Json:
            return {"epsilon": float(epsilon), "delta": float(delta)}

        with self._transaction("DEFERRED") as database:
            account, charges = _replay(database)
            labels = database.execute("SELECT time, purpose, unit FROM charges ORDER BY id")
            listed = [
                {
                    "time": str(time),
                    "purpose": str(purpose),
                    "unit": str(unit),
                    **amounts(charge.epsilon, charge.delta),
                    "mu": charge.gaussian.mu if charge.gaussian else None,
                }
                for (time, purpose, unit), charge in zip(labels, charges, strict=True)
            ]
            return {
                "format": _RESULT_FORMAT,
                "file_format": _format(database),
                "cap": amounts(account.epsilon_cap, account.delta_cap),
                "spent": amounts(*account.spent),
                "remaining": amounts(*map(_payable, account.remaining)),
                "sum": amounts(account.summed, sum((c.delta for c in charges), Fraction())),
                "reserved": float(account.reserve),
                "charges": listed,
            }

    def _admit(self, database: sqlite3.Connection, charge: Charge, unit: str) -> Line | None:
        """Refuse a charge that does not fit. Return the line to open before it, if any."""
        first = database.execute("SELECT unit FROM charges").fetchone()
        if first and first[0] != unit:
            raise BudgetError(
                f"This ledger counts privacy for each {first[0]}, and this release is for "
                f"each {unit}. The two cannot be added; keep to one of them."
            )
        account, _ = _replay(database)
        if not account.affords(charge):
            epsilon, delta = map(float, account.remaining)
            raise BudgetError(
                f"The ledger {self.path.name} has too little budget left: epsilon {epsilon:g} and "
                f"delta {delta:g}, where this needs epsilon {float(charge.epsilon):g} and delta "
                f"{float(charge.delta):g}. Nothing was spent."
            )
        return account.line_for(charge)

    def _pair(self, name: str) -> tuple[float, float]:
        amounts = self.to_dict()[name]
        return amounts["epsilon"], amounts["delta"]

    def _create(self, epsilon: float, delta: float) -> None:
        with closing(sqlite3.connect(":memory:")) as database:
            with database:
                database.executescript(_FORMAT_1)
                _migrate(database)
                database.execute("INSERT INTO cap VALUES (?, ?)", (_text(epsilon), _text(delta)))
            with suppress(FileExistsError):  # another process has just made it
                write_new(self.path, database.serialize())

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise InputError(
                f"There is no ledger {self.path}. Make one: evenveil ledger FILE --epsilon CAP"
            )
        try:
            address = f"{self.path.as_uri()}?mode=rw"
            with closing(
                sqlite3.connect(address, timeout=60, isolation_level=None, uri=True)
            ) as database:
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute(f"BEGIN {kind}")
                if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                    raise InputError(f"{self.path} is not an evenveil ledger.")
                if not 1 <= _format(database) <= FORMAT:
                    raise InputError(f"The ledger {self.path} needs a newer evenveil.")
                yield database
                database.execute("COMMIT")
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError, ArithmeticError) as error:
            raise InputError(f"Cannot use the ledger {self.path}: {error}.") from None


def _text(amount: float) -> str:
    return repr(float(amount))


def _check_amount(epsilon: float, delta: float) -> None:
    if not 0 < epsilon < math.inf:
        raise InputError(f"epsilon must be a positive, finite number, not {epsilon:g}.")
    if not 0 <= delta < 1:
        raise InputError(f"delta must be at least 0 and below 1, not {delta:g}.")


def _checked(epsilon: float, delta: float, gaussian: Gaussian | None) -> Charge:
    _check_amount(epsilon, delta)
    if gaussian and not (
        0 < gaussian.mu < math.inf
        and 0 <= gaussian.failure <= delta - gaussian_delta(gaussian.mu, epsilon)
    ):
        raise InputError(f"{gaussian} does not give epsilon {epsilon:g} and delta {delta:g}.")
    return Charge(_exact(epsilon), _exact(delta), gaussian)


def _exact(amount: str | float) -> Fraction:
    if not 0 <= float(amount) < math.inf:
        raise ValueError("it holds an amount that is negative or not finite")
    return Fraction(_text(float(amount)))


def _payable(left: Fraction) -> Fraction:
    """Round down to what can be written as a float and then charged."""
    amount = float(max(left, Fraction()))
    return _exact(amount if _exact(amount) <= left else math.nextafter(amount, 0))


def _format(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection) -> None:
    """SQLite commits these changes with the rest of their transaction, or not at all."""
    if _format(database) == 1:
        for column in _ADDED_IN_FORMAT_2:
            database.execute(f"ALTER TABLE charges ADD COLUMN {column} TEXT")
        database.execute("PRAGMA user_version = 2")


def _replay(database: sqlite3.Connection) -> tuple[Account, list[Charge]]:
    """Return the account after all charges, and those in their order."""
    epsilon_cap, delta_cap = database.execute("SELECT epsilon, delta FROM cap").fetchone()
    account, charges = Account(_exact(epsilon_cap), _exact(delta_cap)), []
    added = ", ".join("NULL" if _format(database) == 1 else name for name in _ADDED_IN_FORMAT_2)
    rows = database.execute(f"SELECT epsilon, delta, {added} FROM charges ORDER BY id")
    for epsilon, delta, mu, failure, reserve, exponent in rows.fetchall():
        if reserve is not None:
            account = account.opened(Line(_exact(reserve), float(_exact(exponent))))
        gaussian = None if mu is None else Gaussian(float(_exact(mu)), float(_exact(failure)))
        charges.append(Charge(_exact(epsilon), _exact(delta), gaussian))
        account = account.after(charges[-1])
    return account, charges
