"""The server's side of the protocol: call the roll, and add up what the sites seal.

Nothing here is needed for privacy, which each site sees to itself.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from evenveil._base import Floats, InputError, listing
from evenveil.federated.aggregation.masks import Opener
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
    Transport,
)
from evenveil.federated.protocol.roster import Roster
from evenveil.federated.protocol.wire import decode, encode
from evenveil.privacy.distributed.shared_noise import ONE, ServerAccountant
from evenveil.tables.table import fold_name

T = TypeVar("T")
_IMPOSSIBLE = 2.0**62


@dataclass(frozen=True)
class Total:
    """An opened sum, and the `share` that the attempt which succeeded was given."""

    values: Floats
    share: float


@dataclass
class Traffic:
    """Round trips, and the bytes sent to all sites and received from them."""

    rounds: int = 0
    sent: int = 0
    received: int = 0


class Server:
    """Once `budget` is set, it records the shares that are asked for."""

    budget: ServerAccountant | None = None

    def __init__(
        self, roster: Roster, clauses: tuple[Clause, ...], transport: Transport, opener: Opener
    ) -> None:
        self.roster, self.opener, self.traffic = roster, opener, Traffic()
        self.notes: list[str] = []
        self.dropped: set[str] = set()
        self._clauses, self._transport = clauses, transport
        self._addresses: dict[int, Hashable] = {}
        self._absent: dict[int, str] = {}
        self._nonces: dict[int, str] = {}
        self._setting: list[bytes] = []

    @property
    def present(self) -> list[int]:
        return sorted(self._addresses)

    def call_roll(self, addresses: Iterable[Hashable]) -> tuple[str, ...]:
        """Find the sites, check that all want the same thing, and return their columns.

        No site has spent anything yet.
        """
        roster, found = self.roster, {}
        for address, reply in self._send({a: [encode(RollCall())] for a in addresses}).items():
            try:
                here = decode(reply, Presence)
                place = roster.places[here.key]
            except (ValueError, KeyError):
                continue  # a stranger, which no site shares a mask with
            if place in found:
                raise InputError(f"Two nodes claim to be the site {roster.names[place]!r}.")
            if differing := [own.name for own in self._clauses if own not in here.clauses]:
                raise InputError(
                    f"The site {roster.names[place]!r} holds another agreement: it differs in "
                    f"{listing(differing)}. Nothing was spent."
                )
            found[place], self._addresses[place] = here, address
            self.dropped.update(here.dropped)
        columns = self._same_columns({p: h.columns for p, h in sorted(found.items()) if h.columns})
        for place in range(len(roster.names)):
            if place not in found:
                self._lose(place, "the roll call", "did not answer.")
            elif found[place].excuse:
                self._lose(place, "the roll call", f"refused. {found[place].excuse[:500]}")
        return columns

    def start(self, columns: tuple[str, ...]) -> None:
        """Have each site charge its ledger."""
        requests = {place: [encode(Start(columns))] for place in self.present}
        started = self._gather("the start", requests, lambda reply: decode(reply, Started))
        self._nonces = {place: reply.nonce for place, reply in started.items()}

    def settle(self, setting: Any) -> None:
        """Send this with the next query."""
        self._setting = [encode(setting)]

    def total(self, name: str, mechanism: str, share: float, query: Any, size: int) -> Total:
        """Return the sum of the sites' answers, each of `size` entries.

        If a site fails, the masks of the others do not cancel. They are asked again without it,
        and pay again, from what later steps would have had.
        """

        def read(reply: bytes) -> bytes:
            if not reply.startswith(SEALED):
                raise ValueError("it is no part of a sum")
            self.opener.check(reply[len(SEALED) :], size + 1)
            return reply[len(SEALED) :]

        most = 0.9
        while True:
            if self.budget is not None:
                share, most = min(share, most * self.budget.left), 0.5
            asked = len(self._addresses)
            parts = self._gather(name, self._asking(name, mechanism, share, query), read)
            if len(parts) == asked:
                break
        total = self.opener.open(list(parts.values()), size + 1).astype(np.float64)
        if total[-1] or np.abs(total).max() > _IMPOSSIBLE:
            raise InputError(
                f"The sites' answers to {name!r} do not add up: one was damaged, forged or too "
                "large, and the sum hides whose. No model was made."
            )
        return Total(total[:-1] / ONE, share)

    def each(
        self,
        name: str,
        mechanism: str,
        share: float,
        query: Any,
        kind: type[T],
        fits: Callable[[T], bool],
        naming: float = 0.0,
    ) -> dict[int, T]:
        """Return what each site publishes by itself, with all of the noise."""

        def read(reply: bytes) -> T:
            if not fits(message := decode(reply, kind)):
                raise ValueError("it does not fit the question")
            return message

        return self._gather(name, self._asking(name, mechanism, share, query, naming), read)

    def _asking(
        self, name: str, mechanism: str, share: float, query: Any, naming: float = 0.0
    ) -> dict[int, Request]:
        if self.budget is not None and share:
            self.budget.record(name, mechanism, share, naming)
        frames, self._setting = [encode(query), *self._setting], []
        turn, absent, requests = self.traffic.rounds, tuple(self._absent), {}
        for place in self.present:
            nonces = tuple(self._nonces[p] for p in self.roster.neighbours(place, self._absent))
            requests[place] = [encode(Ask(turn, share, absent, nonces)), *frames]
        return requests

    def _gather(
        self, step: str, requests: dict[int, Request], read: Callable[[bytes], T]
    ) -> dict[int, T]:
        """Return the sound replies, and go on without the sites that gave none."""
        replies = self._send({self._addresses[place]: r for place, r in requests.items()})
        is_valid = {}
        for place in requests:
            reply = replies.get(self._addresses[place])
            if reply is None:
                self._lose(place, step, "did not answer.")
                continue
            try:
                is_valid[place] = read(reply)
            except ValueError as error:
                self._lose(place, step, _fault(reply, error))
        if self.budget is not None:
            self.budget.sites = len(self._addresses)
            self.budget.honest = self.roster.honest(self._absent)
        return is_valid

    def _send(self, requests: dict[Hashable, Request]) -> dict[Hashable, bytes]:
        replies = dict(self._transport(requests))
        self.traffic.rounds += 1
        self.traffic.sent += sum(len(frame) for frames in requests.values() for frame in frames)
        self.traffic.received += sum(map(len, replies.values()))
        return replies

    def _lose(self, place: int, step: str, why: str) -> None:
        self._addresses.pop(place, None)
        when = step if step.startswith("the ") else f"the step {step!r}"
        self._absent[place] = f"At {when}, the site {self.roster.names[place]!r} {why}"
        if len(self._absent) > self.roster.dropouts:
            raise InputError(
                f"{' '.join(list(self._absent.values())[-3:])} At most {self.roster.dropouts} of "
                "the sites may drop out, so no model was made."
            )
        self.notes.append(f"{self._absent[place]} The others went on without it.")

    def _same_columns(self, columns: dict[int, tuple[str, ...]]) -> tuple[str, ...]:
        """Return the columns as the first site of the majority names them."""
        folded = {place: frozenset(map(fold_name, names)) for place, names in columns.items()}
        if not folded:
            return ()
        usual = Counter(folded.values()).most_common(1)[0][0]
        names = next(columns[place] for place in folded if folded[place] == usual)
        for place in (place for place in folded if folded[place] != usual):
            extra = [name for name in columns[place] if fold_name(name) not in usual]
            lacking = [name for name in names if fold_name(name) not in folded[place]]
            faults = [f"lacks {listing(lacking)}"] * bool(lacking)
            faults += [f"alone has {listing(extra)}"] * bool(extra)
            raise InputError(
                f"The site {self.roster.names[place]!r} has other columns than the rest: it "
                f"{' and '.join(faults)}. Rename them, or leave them out with --drop. Nothing was "
                "spent."
            )
        return names


def _fault(reply: bytes, error: ValueError) -> str:
    try:
        return f"refused. {decode(reply, Refusal).reason[:500]}"
    except ValueError:
        return f"sent a malformed answer, which was refused: {str(error)[:200]}."
