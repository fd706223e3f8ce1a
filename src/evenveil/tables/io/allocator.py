"""Let a Dask worker reuse its memory while it trains.

Dask starts workers with `MALLOC_TRIM_THRESHOLD_`, under which glibc gives each large array back to
the system as soon as it is freed. Training makes the same arrays at every step, and then spends
half of its time being given their pages again.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM, _TOP_PAD, _MMAP = -1, -2, -3  # the settings of glibc's mallopt
_REUSING = {_TRIM: 1 << 28, _TOP_PAD: 1 << 26, _MMAP: 1 << 25}  # bytes; the last is its largest
_VARIABLES = {_TRIM: "TRIM_THRESHOLD", _TOP_PAD: "TOP_PAD", _MMAP: "MMAP_THRESHOLD"}
_USUAL = 1 << 17  # each setting's default
_lock, _users = threading.Lock(), list[None]()


@contextmanager
def reusing_memory() -> Iterator[None]:
    """The worker's own settings come back once no thread is within this."""
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ or platform.libc_ver()[0] != "glibc":
        yield
        return
    glibc = ctypes.CDLL(None)
    with _lock:
        _users.append(None)
        for setting, size in _REUSING.items():
            glibc.mallopt(setting, size)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            for setting, name in () if _users else _VARIABLES.items():
                glibc.mallopt(setting, int(os.environ.get(f"MALLOC_{name}_", _USUAL)))
            glibc.malloc_trim(0)
