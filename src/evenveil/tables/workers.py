"""A Dask cluster, whose workers read the files of a table."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evenveil import __version__
from evenveil._base.errors import InputError
from evenveil._base.extras import require
from evenveil.tables.batches import Spread

_PATIENCE = 10


@contextmanager
def connected(address: str, paths: Sequence[Path]) -> Iterator[Any]:
    """Yield a client, once every worker is known to see the `paths` and to run this version."""
    require("distributed", "dask")
    from distributed import Client, KilledWorker

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise InputError(f"No Dask scheduler answers at {address!r}.") from None
    with client:
        try:
            _check_workers(client, [str(path.resolve()) for path in paths])
            yield client
        except (KilledWorker, ConnectionError, TimeoutError, *_lost()) as error:
            raise InputError(f"The cluster failed: {type(error).__name__}.") from None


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
            yield futures.pop().result()

    return spread
