"""Fully homomorphic encryption of bits: OpenFHE's bootstrapped gates, in a worker process."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from evenveil._base import InputError, MissingExtraError
from evenveil.crypto import worker
from evenveil.crypto.engine import Block, Engine, Plain
from evenveil.crypto.keys import Scheme

INTERPRETER = "EVENVEIL_FHE_PYTHON"
TIME_LIMIT = 300.0
"""Seconds for one answer from the worker. Making a key is the slowest."""


@dataclass(frozen=True)
class Gates(Scheme):
    """Fully homomorphic: circuits of `&`, `|`, `^` and `~` of any depth, on vectors of bits.

    Every gate but `~` bootstraps each bit (Chillotti and others 2020; Micciancio and Polyakov
    2021), under OpenFHE's parameters STD128. The public key is 0.9 GB.

    OpenFHE runs in a process of its own. Where its wheel does not import, set the environment
    variable EVENVEIL_FHE_PYTHON to an interpreter in which it does.
    """

    name: ClassVar[str] = "gates"
    largest: ClassVar[int] = 1  # type: ignore[misc]

    def _generate(self) -> tuple[list[bytes], list[bytes]]:
        secret, *public = _Worker().ask("generate")
        return public, [secret]

    def _engine(self, public: Sequence[bytes]) -> Engine:
        return _Gates(self, public)


class _Worker:
    def __init__(self) -> None:
        named = os.environ.get(INTERPRETER)
        python, pipe = named or sys.executable, subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                [python, "-I", worker.__file__], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
            )
        except OSError as error:
            raise InputError(f"{INTERPRETER} names {python}: {error.strerror}.") from None
        self._lock = threading.Lock()
        self._stop = weakref.finalize(self, _stop, self._process)
        if failure := self._exchange(None)[0].decode():
            raise (InputError if named else MissingExtraError)(
                f"OpenFHE does not import under {python} ({failure}). Install openfhe for a Python "
                f"that its wheel supports, such as 3.10, and name that one in {INTERPRETER}."
            )

    def ask(self, name: str, *arguments: bytes) -> list[bytes]:
        failure, *answer = self._exchange([name.encode(), *arguments])
        if failure:
            raise InputError(f"OpenFHE refused a key or ciphertext: {failure.decode():.200}")
        return answer

    def _exchange(self, request: Sequence[bytes] | None) -> list[bytes]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        timer = threading.Timer(TIME_LIMIT, self._process.kill)
        with self._lock:
            timer.start()
            try:
                if request is not None:
                    worker.send(requests, request)
                return worker.receive(answers)
            except BaseException as error:
                self._stop()  # or a later request would get this one's answer
                if not isinstance(error, EOFError | OSError | ValueError):
                    raise
                raise InputError(
                    f"OpenFHE's worker died, or gave no answer in {TIME_LIMIT:g} seconds. It needs "
                    "3 GB of memory. Load the key again to start another."
                ) from None
            finally:
                timer.cancel()


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with contextlib.suppress(OSError), process:
        pass


class _Gates(Engine):
    """The worker that evaluates is never given the secret key."""

    slots = 1

    def __init__(self, scheme: Gates, public: Sequence[bytes]) -> None:
        self.scheme = scheme
        self._encrypting, self._bootstrapping = public

    @functools.cached_property
    def _worker(self) -> _Worker:
        started = _Worker()
        started.ask("public", self._encrypting)
        started.ask("bootstrap", self._bootstrapping)
        return started

    def encrypt(self, plain: Plain) -> Block:
        bit = plain[0] if isinstance(plain, list) else plain
        if bit not in (0, 1):
            self.cannot("encrypt anything but 0 and 1", "Split each number into bits.")
        return self._worker.ask("encrypt", b"%d" % bit)[0]

    def opener(self, secret: Sequence[bytes]) -> Callable[[Block], list[int]]:
        own, (key,) = functools.cache(_Worker), secret
        return lambda block: [int(own().ask("decrypt", key, block)[0])]

    def gate(self, name: str, *bits: Block) -> Block:
        if len(bits) == 2 and bits[0] == bits[1]:  # the noise of a gate's inputs must not add up
            return self.encrypt(0) if name == "XOR" else bits[0]
        return self._worker.ask("gate", name.encode(), *bits)[0]

    def reply(self, a: Block, blur: float | None) -> Block:
        return self.gate("OR", a, self.encrypt(0))

    def dump(self, a: Block) -> bytes:
        return bytes(a)

    def load(self, content: bytes, depth: int) -> Block:
        return content

    def _no_arithmetic(self, *arguments: Any, **named: Any) -> NoReturn:
        self.cannot("do arithmetic", "Use &, |, ^ and ~, or another scheme.")

    add = add_plain = scale = weigh = multiply = total = transform = _no_arithmetic
