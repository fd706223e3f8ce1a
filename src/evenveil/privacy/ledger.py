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

FORMAT = 1
DEFAULT_DELTA_CAP = 1e-4
_APPLICATION = int.from_bytes(b"EVNL")

# Amounts are decimal text, added as fractions: ten charges of 0.1 fit a cap of 1 exactly.
_TABLES = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE cap (epsilon TEXT NOT NULL, delta TEXT NOT NULL);
CREATE TABLE charges (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, purpose TEXT NOT NULL, unit TEXT NOT NULL,
    epsilon TEXT NOT NULL, delta TEXT NOT NULL);
CREATE TRIGGER no_refund BEFORE DELETE ON charges BEGIN SELECT RAISE(ABORT, 'no refunds'); END;
CREATE TRIGGER no_edit BEFORE UPDATE ON charges BEGIN SELECT RAISE(ABORT, 'no refunds'); END;
"""


class Ledger:
    """A SQLite file that adds up the (ε, δ) of every release and refuses to pass its cap.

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
        """The (ε, δ) charged so far."""
        return self._pair("spent")

    @property
    def remaining(self) -> tuple[float, float]:
        """The (ε, δ) that is left."""
        return self._pair("remaining")

    def charge(self, epsilon: float, delta: float, purpose: str, unit: str = "row") -> None:
        """Record a release for good, or raise `BudgetError` and record nothing."""
        _check_amount(epsilon, delta)
        amount = (_text(epsilon), _text(delta))
        with self._transaction("IMMEDIATE") as database:
            first = database.execute("SELECT unit FROM charges").fetchone()
            if first and first[0] != unit:
                raise BudgetError(
                    f"This ledger counts privacy for each {first[0]}, and this release is for "
                    f"each {unit}. The two cannot be added; keep to one of them."
                )
            left = _totals(database)["remaining"]
            if any(Fraction(wanted) > free for wanted, free in zip(amount, left, strict=True)):
                raise BudgetError(
                    f"The ledger {self.path.name} has too little budget left: epsilon "
                    f"{float(left[0]):g} and delta {float(left[1]):g}, where this needs epsilon "
                    f"{epsilon:g} and delta {delta:g}. Nothing was spent."
                )
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            database.execute(
                "INSERT INTO charges VALUES (NULL, ?, ?, ?, ?, ?)", (now, purpose, unit, *amount)
            )

    def to_dict(self) -> Json:
        """Return the cap, what is spent, what remains and every charge."""

        def amounts(epsilon: Fraction | str, delta: Fraction | str) -> Json:
            return {"epsilon": float(epsilon), "delta": float(delta)}

        with self._transaction("DEFERRED") as database:
            rows = database.execute("SELECT time, purpose, unit, epsilon, delta FROM charges")
            charges = [
                {"time": str(time), "purpose": str(purpose), "unit": str(unit), **amounts(*cost)}
                for time, purpose, unit, *cost in rows
            ]
            totals = {name: amounts(*pair) for name, pair in _totals(database).items()}
        return {"format": FORMAT, **totals, "charges": charges}

    def _pair(self, name: str) -> tuple[float, float]:
        amounts = self.to_dict()[name]
        return amounts["epsilon"], amounts["delta"]

    def _create(self, epsilon: float, delta: float) -> None:
        with closing(sqlite3.connect(":memory:")) as database:
            with database:
                database.executescript(_TABLES)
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
                if database.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
                    raise InputError(f"The ledger {self.path} needs a newer evenveil.")
                yield database
                database.execute("COMMIT")
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise InputError(f"Cannot use the ledger {self.path}: {error}.") from None


def _text(amount: float) -> str:
    return repr(float(amount))


def _check_amount(epsilon: float, delta: float) -> None:
    if not 0 < epsilon < math.inf:
        raise InputError(f"epsilon must be a positive, finite number, not {epsilon:g}.")
    if not 0 <= delta < 1:
        raise InputError(f"delta must be at least 0 and below 1, not {delta:g}.")


def _totals(database: sqlite3.Connection) -> dict[str, list[Fraction]]:
    def exact(text: str) -> Fraction:
        if not 0 <= float(text) < math.inf:
            raise ValueError("it holds an amount that is negative or not finite")
        return Fraction(_text(float(text)))

    cap = [exact(text) for text in database.execute("SELECT epsilon, delta FROM cap").fetchone()]
    rows = database.execute("SELECT epsilon, delta FROM charges").fetchall()
    spent = [sum((exact(row[part]) for row in rows), Fraction()) for part in (0, 1)]
    return {"cap": cap, "spent": spent, "remaining": [cap[0] - spent[0], cap[1] - spent[1]]}
