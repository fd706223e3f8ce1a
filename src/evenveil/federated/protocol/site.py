"""A site's side of the protocol: a function from a request to a reply.

Privacy argument. The site trusts nothing that it is sent. Its rows are read only by its `Work`,
through its `SiteAccountant`, which is charged to its ledger before any row is read and refuses to
overspend. It works out for itself how many honest sites a sum holds and whom it must share masks
with. Whether it refuses depends on the request and on what it has spent, never on its rows.
"""

import functools
import hashlib
import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from evenveil._base import InputError
from evenveil.federated.aggregation.masks import Sealer
from evenveil.federated.protocol.messages import (
    SEALED,
    Ask,
    Clause,
    Presence,
    Refusal,
    Request,
    RollCall,
    Start,
    Started,
)
from evenveil.federated.protocol.roster import Roster
from evenveil.federated.protocol.wire import decode, encode

Tell = Callable[[Exception], None]


class Work(Protocol):
    """What a site does with its rows. An `InputError` that it raises is told to the server."""

    def columns(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Check all that can be checked for free. Return the features, and what is dropped."""

    def start(self, columns: Sequence[str]) -> None:
        """Pay, and read the rows."""

    def settle(self, setting: bytes) -> None: ...

    def answer(self, query: bytes, share: float, honest: int) -> Any:
        """Return a part of a sum, as whole numbers, or else a message that can be published."""


@dataclass(frozen=True)
class SiteState:
    """How far a site is in a run. It has answered the sums up to `turn`."""

    nonce: str = ""
    turn: int = 0


class Site:
    """The site at `place` of the roster, for one run. `tell` gets what only it may know."""

    def __init__(
        self,
        roster: Roster,
        clauses: tuple[Clause, ...],
        place: int,
        sealer: Sealer,
        work: Work,
        tell: Tell,
    ) -> None:
        self._roster, self._clauses, self._place = roster, clauses, place
        self._sealer, self._work, self._tell = sealer, work, tell
        self.standing, self.setting = SiteState(), b""

    def reply(self, request: Request) -> bytes:
        try:
            head: Any = decode(request[0], RollCall, Start, Ask)
            if isinstance(head, Ask):
                return self._answer(head, *request[1:])
            return encode(self._start(head) if isinstance(head, Start) else self._presence())
        except InputError as error:
            return encode(Refusal(str(error)))
        except Exception as error:  # its text could quote a row
            self._tell(error)
            return encode(Refusal("It could not use the request or its file; its log says why."))

    def settle(self, setting: bytes) -> None:
        self._work.settle(setting)
        self.setting = setting

    def _presence(self) -> Presence:
        here = Presence(self._roster.keys[self._place], self._clauses, (), (), "")
        try:
            columns, dropped = self._work.columns()
            return replace(here, columns=columns, dropped=dropped)
        except InputError as error:
            return replace(here, excuse=str(error))
        except Exception as error:
            self._tell(error)
            return replace(here, excuse="Its file does not fit the agreement; its log says why.")

    def _start(self, start: Start) -> Started:
        if self.standing.nonce:
            raise InputError("It has already started this run.")
        self._work.start(start.columns)
        self.standing = SiteState(secrets.token_hex(16))
        return Started(self.standing.nonce)

    def _answer(self, ask: Ask, query: bytes, setting: bytes | None = None) -> bytes:
        roster, absent = self._roster, set(ask.absent)
        if not self.standing.nonce:
            raise InputError("It has not started this run, or was restarted since.")
        if ask.turn <= self.standing.turn:
            raise InputError("It has already answered this round.")
        if len(absent) > roster.dropouts:
            raise InputError("More sites are missing than it agreed to.")
        if self._place in absent or not all(0 <= place < len(roster.names) for place in absent):
            raise InputError("The list of missing sites is wrong.")
        nonces = dict(zip(roster.neighbours(self._place, absent), ask.nonces, strict=True))
        self.standing = replace(self.standing, turn=ask.turn)
        if setting is not None:
            self.settle(setting)

        answer = self._work.answer(query, ask.share, roster.honest(absent))
        if not isinstance(answer, np.ndarray):
            return encode(answer)
        agreed = [clause.digest for clause in self._clauses]
        asked = [ask.turn, ask.share, sorted(absent), _digest(query), _digest(self.setting)]
        context = json.dumps([agreed, asked, len(answer)]).encode()
        nonces[self._place] = self.standing.nonce
        # The final 0 shows the server whether the masks have cancelled.
        return SEALED + self._sealer.seal(np.append(answer, 0), context, nonces)


@functools.lru_cache(maxsize=2)
def _digest(frame: bytes) -> str:
    return hashlib.sha256(frame).hexdigest()
