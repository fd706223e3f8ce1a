"""A Dask cluster, whose workers read the files of a table."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evenveil._base import InputError, Source, require
from evenveil._base.version import __version__
from evenveil.tables.io.batches import Spread

_PATIENCE = 10  # seconds
_NO_WORKERS = "The Dask cluster has no workers."
_LOST = (
    "The Dask cluster lost {}. Nothing was written, and any budget that was charged stays spent."
)


class WorkersLostError(Exception):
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
            faults = _faults(client, paths)
            if not faults or any(faults.values()):
                raise InputError(next(filter(None, faults.values()), _NO_WORKERS))
            yield client
        except (KilledWorker, WorkersLostError):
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


def _faults(
    client: Any, paths: Sequence[Source], workers: list[str] | None = None
) -> dict[str, str]:
    """Say of each worker that answers why it is unfit for the work, or nothing."""
    wanted = [str(Path(path).resolve()) for path in paths]

    def look() -> tuple[str | None, list[str]]:  # local, so that it is sent as code
        try:
            import evenveil
        except ImportError:
            return None, []
        return evenveil.__version__, [path for path in wanted if not Path(path).is_file()]

    def fault(worker: str, version: str | None, unseen: list[str]) -> str:
        if version != __version__:
            return f"The worker {worker} needs evenveil {__version__} installed."
        return f"The worker {worker} cannot see {unseen[0]}. Use a shared folder." if unseen else ""

    answers = client.run(look, workers=workers, on_error="return")
    return {w: fault(w, *seen) for w, seen in answers.items() if not isinstance(seen, Exception)}


def fit_workers(client: Any, paths: Sequence[Source], lost: Collection[str]) -> list[str]:
    """Return the workers that can take over from the `lost` ones, and wait a while if none can."""
    for _ in range(_PATIENCE):
        listed = sorted(client.nthreads())
        # The scheduler may still list a lost one, but it may also have come back at its address.
        asked = [worker for worker in listed if worker not in lost] or listed
        faults = _faults(client, paths, asked) if asked else {}
        if fit := [worker for worker, fault in faults.items() if not fault]:
            return fit
        time.sleep(1)
    raise WorkersLostError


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
    raise WorkersLostError
