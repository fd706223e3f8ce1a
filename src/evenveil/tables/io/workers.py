"""A Dask cluster, whose workers read the files of a table."""

import asyncio
import logging
import queue
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evenveil._base import InputError, Source, require
from evenveil._base.version import __version__
from evenveil.tables.io.batches import Spread

_PATIENCE, _ABANDONED = 10, 6 * 3_600  # seconds
_LOST = (
    "The Dask cluster lost {}. Nothing was written, and any budget that was charged stays spent."
)


class _WorkersLostError(Exception):
    pass


@contextmanager
def connected(address: str, paths: Sequence[Source]) -> Iterator[Any]:
    """Yield a client, once every worker is known to see the `paths` and to run this version."""
    if not all(isinstance(path, Path) for path in paths):
        raise InputError("A cluster's workers read files, not a database. Leave --scheduler out.")
    require("distributed", "dask")
    from distributed import Client, KilledWorker

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise InputError(f"No Dask scheduler answers at {address!r}.") from None
    with client:
        try:
            _check_workers(client, [str(Path(path).resolve()) for path in paths])
            yield client
        except (KilledWorker, _WorkersLostError):
            raise InputError(_LOST.format("its workers")) from None
        except Exception as error:
            if client.status != "running":  # it then raises errors of any type
                raise InputError(_LOST.format("its scheduler")) from None
            if isinstance(error, (ConnectionError, TimeoutError, *_lost())):
                raise InputError(_LOST.format("a worker or its scheduler")) from None
            raise


def _lost() -> tuple[type[BaseException], ...]:
    from distributed.client import FutureCancelledError
    from distributed.comm import CommClosedError

    return CommClosedError, FutureCancelledError


def _check_workers(client: Any, paths: Sequence[str]) -> None:
    def look() -> tuple[str | None, list[str]]:  # local, so that it is sent as code
        try:
            import evenveil
        except ImportError:
            return None, []
        return evenveil.__version__, [path for path in paths if not Path(path).is_file()]

    answers = client.run(look)
    if not answers:
        raise InputError("The Dask cluster has no workers.")
    for worker, (version, unseen) in answers.items():
        if version != __version__:
            raise InputError(f"The worker {worker} needs evenveil {__version__} installed.")
        if unseen:
            raise InputError(f"The worker {worker} cannot see {unseen[0]}. Use a shared folder.")


def spread_over(client: Any) -> Spread:
    def spread(job: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        futures = client.map(job, items, pure=False)[::-1]
        while futures:  # in order, and letting go of each result
            yield _awaited(client, futures.pop())

    return spread


def _awaited(client: Any, future: Any) -> Any:
    """Dask would wait for ever for new workers, so give up after a while with none."""
    idle = 0
    while idle < _PATIENCE:
        with suppress(TimeoutError):
            return future.result(timeout=1)
        if future.done():
            return future.result()
        idle = 0 if client.nthreads() else idle + 1
    raise _WorkersLostError


Program = Callable[[int, Callable[[Any], Any]], Any]
"""Is given its number, and a function through which to ask its coordinator."""
_RUNNING: dict[tuple[str, str], "_Seat"] = {}


def in_step(
    client: Any, workers: Sequence[str], program: Program, answer: Callable[[list[Any]], Any]
) -> Any:
    """Run `program` on each of `workers`, and return the first one's result.

    Whenever all have asked, each is given the one `answer` to their questions.
    """
    run = uuid.uuid4().hex

    def on_all(function: Any, *arguments: Any) -> list[Any]:
        replies = client.run(function, run, *arguments, workers=list(workers))
        if set(replies) != set(workers):
            raise _WorkersLostError
        return [replies[worker] for worker in workers]

    try:
        turns = on_all(_start, program, list(workers))
        while all(state == "asks" for state, _ in turns):
            turns = on_all(_resume, answer([config for _, config in turns]))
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
    """A program in a thread of its own, which waits whenever it has asked something."""

    def __init__(self, program: Program, number: int) -> None:
        self.turns: queue.Queue[tuple[str, Any]] = queue.Queue()
        self.answers: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._run, args=(program, number), daemon=True).start()

    def _run(self, program: Program, number: int) -> None:
        try:
            self.turns.put(("ends", program(number, self._ask)))
        except BaseException as error:
            self.turns.put(("fails", error))

    def _ask(self, config: Any) -> Any:
        self.turns.put(("asks", config))
        answer = self.answers.get(timeout=_ABANDONED)
        if answer is self:
            raise RuntimeError("The coordinator has left.")
        return answer


async def _start(run: str, program: Program, workers: list[str], dask_worker: Any) -> Any:
    seat = _RUNNING[run, dask_worker.address] = _Seat(program, workers.index(dask_worker.address))
    return await asyncio.to_thread(seat.turns.get)


async def _resume(run: str, answer: Any, dask_worker: Any) -> Any:
    seat = _RUNNING[run, dask_worker.address]
    seat.answers.put(answer)
    return await asyncio.to_thread(seat.turns.get)


def _leave(run: str, dask_worker: Any) -> None:
    if seat := _RUNNING.pop((run, dask_worker.address), None):
        seat.answers.put(seat)
