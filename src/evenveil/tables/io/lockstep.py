"""Run one program for each of several parties on a Dask cluster, all in step with a coordinator.

Whenever all parties have asked, each is given the one answer to their questions. Each answer is
worked out once, and kept. So if a worker is lost, its parties start again on another and are given
the answers so far from that record, which brings them to where the rest are waiting.
"""

import asyncio
import queue
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from evenveil.tables.io.allocator import reusing_memory
from evenveil.tables.io.workers import WorkersLostError

Program = Callable[[int, Callable[[Any], Any]], Any]
"""Is given its party's number, and a function through which to ask its coordinator. Given the same
answers, it must do the same."""
Turn = tuple[str, Any]
"""Says that a party "asks", "ends" or "fails", and with what."""
Homes = Mapping[int, str]

_MOST_STARTS = 4  # of one party, whose rows may be what kills each worker that takes them
_ABANDONED = 6 * 3_600  # seconds
_RUNNING: dict[tuple[str, str, int], "_Seat"] = {}


def in_step(
    client: Any,
    workers: Sequence[str],
    program: Program,
    answer: Callable[[list[Any]], Any],
    stand_ins: Callable[[Collection[str]], Sequence[str]],
) -> Any:
    """Run `program` for a party on each of `workers`, and return the first one's result.

    `stand_ins` is told which workers were lost, and returns those that can take over.
    """
    run, homes = uuid.uuid4().hex, dict(enumerate(workers))
    answers: list[Any] = []
    starts, lost = Counter(homes.keys()), set[str]()

    def ask(parties: Collection[int], function: Any, *arguments: Any) -> dict[int, Turn]:
        """Return the next turn of each of these parties whose worker still answers."""
        asked = {party: homes[party] for party in parties}
        hosts, turns = sorted(set(asked.values())), dict[int, Turn]()
        replies = client.run(function, run, asked, *arguments, workers=hosts, on_error="return")
        for reply in replies.values():
            if not isinstance(reply, Exception):
                turns |= reply
            elif not isinstance(reply, OSError):  # as a connection that is closed or refused is
                raise reply
        return turns

    def completed(turns: dict[int, Turn]) -> list[Turn]:
        while missing := sorted(homes.keys() - turns):
            starts.update(missing)
            if max(starts.values()) > _MOST_STARTS:
                raise WorkersLostError
            lost.update(homes[party] for party in missing)
            load = dict.fromkeys(stand_ins(lost), 0)
            for party in [*turns, *missing]:
                if party in missing:
                    homes[party] = min(load, key=load.__getitem__)
                if homes[party] in load:
                    load[homes[party]] += 1
            turns |= ask(missing, _start, program, answers)
        return [turns[party] for party in homes]

    try:
        turns = completed(ask(homes, _start, program, answers))
        while all(state == "asks" for state, _ in turns):
            answers.append(answer([question for _, question in turns]))
            turns = completed(ask(homes, _resume, answers[-1]))
        for state, outcome in turns:
            if state == "fails":
                raise outcome
        if any(state == "asks" for state, _ in turns):
            raise RuntimeError("The workers are out of step.")
        return turns[0][1]
    finally:
        with suppress(Exception):
            client.run(_leave, run, on_error="ignore")


class _Seat:
    """A program in a thread of its own, which waits whenever it asks what has no answer yet."""

    def __init__(self, program: Program, party: int, answered: Sequence[Any]) -> None:
        self.turns: queue.Queue[Turn] = queue.Queue()
        self.answers: queue.Queue[Any] = queue.Queue()
        self._answered = deque(answered)
        threading.Thread(target=self._run, args=(program, party), daemon=True).start()

    def leave(self) -> None:
        self.answers.put(self)

    def _run(self, program: Program, party: int) -> None:
        try:
            with reusing_memory():
                result = program(party, self._ask)
            self.turns.put(("ends", result))
        except BaseException as error:
            self.turns.put(("fails", error))

    def _ask(self, question: Any) -> Any:
        if self._answered:
            return self._answered.popleft()
        self.turns.put(("asks", question))
        answer = self.answers.get(timeout=_ABANDONED)
        if answer is self:
            raise RuntimeError("The coordinator has left.")
        return answer


async def _start(
    run: str, homes: Homes, program: Program, answered: Sequence[Any], dask_worker: Any
) -> dict[int, Turn]:
    here = dask_worker.address
    for party in (party for party, home in homes.items() if home == here):
        if stale := _RUNNING.get((run, here, party)):
            stale.leave()
        _RUNNING[run, here, party] = _Seat(program, party, answered)
    return await _turns(_seats(run, homes, here))


async def _resume(run: str, homes: Homes, answer: Any, dask_worker: Any) -> dict[int, Turn]:
    seats = _seats(run, homes, dask_worker.address)
    for seat in seats.values():
        seat.answers.put(answer)
    return await _turns(seats)


def _seats(run: str, homes: Homes, here: str) -> dict[int, _Seat]:
    """A worker that came back at its old address has none."""
    keys = ((run, here, party) for party, home in homes.items() if home == here)
    return {key[-1]: _RUNNING[key] for key in keys if key in _RUNNING}


async def _turns(seats: Mapping[int, _Seat]) -> dict[int, Turn]:
    return {party: await asyncio.to_thread(seat.turns.get) for party, seat in seats.items()}


def _leave(run: str, dask_worker: Any) -> None:
    for key in [key for key in _RUNNING if key[:2] == (run, dask_worker.address)]:
        _RUNNING.pop(key).leave()
