"""OpenFHE's side of `Gates`: a script that answers one request after another.

It may run under another interpreter, so it needs only Python 3.10 and nothing of evenveil.
"""

import os
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_SIZE = struct.Struct(">Q")


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a path for bindings that only read and write files. On Linux it is in memory."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("evenveil"), "rb") as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "block")


def send(stream: IO[bytes], parts: Sequence[bytes]) -> None:
    stream.write(_SIZE.pack(len(parts)))
    for part in parts:
        stream.write(_SIZE.pack(len(part)))
        stream.write(part)
    stream.flush()


def receive(stream: IO[bytes]) -> list[bytes]:
    def take(size: int) -> bytes:
        content = stream.read(size) if size < 1 << 32 else b""
        if len(content) < size:
            raise EOFError
        return content

    return [take(*_SIZE.unpack(take(8))) for _ in range(*_SIZE.unpack(take(8)))]


class _Service:
    def __init__(self, fhe: Any) -> None:
        self._fhe, self._context = fhe, fhe.BinFHEContext()
        self._context.GenerateBinFHEContext(fhe.BINFHE_PARAMSET.STD128, fhe.BINFHE_METHOD.GINX)

    def generate(self) -> list[bytes]:
        context = self._context
        secret = context.KeyGen()
        context.BTKeyGen(secret, self._fhe.KEYGEN_MODE.PUB_ENCRYPT)
        return [self._dump(key) for key in (secret, context.GetPublicKey(), context.GetBTKey())]

    def public(self, key: bytes) -> list[bytes]:
        self._public = self._load("LWEPublicKey", key)
        return []

    def bootstrap(self, key: bytes) -> list[bytes]:
        self._context.BTKeyLoad(self._load("BinFHEBTKey", key))
        return []

    def encrypt(self, bit: bytes) -> list[bytes]:
        return [self._dump(self._context.Encrypt(self._public, int(bit)))]

    def decrypt(self, key: bytes, bit: bytes) -> list[bytes]:
        return [b"%d" % self._context.Decrypt(self._load("LWEPrivateKey", key), self._bit(bit))]

    def gate(self, name: bytes, *bits: bytes) -> list[bytes]:
        inputs = [self._bit(bit) for bit in bits]
        if name == b"NOT":
            return [self._dump(self._context.EvalNOT(*inputs))]
        gate = getattr(self._fhe.BINGATE, name.decode())
        return [self._dump(self._context.EvalBinGate(gate, *inputs))]

    def _bit(self, content: bytes) -> Any:
        bit = self._load("LWECiphertext", content)
        if (bit.GetLength(), bit.GetModulus()) != (self._context.Getn(), self._context.Getq()):
            raise ValueError("a ciphertext has other parameters")
        return bit

    def _dump(self, thing: Any) -> bytes:
        with scratch() as path:
            if not self._fhe.SerializeToFile(str(path), thing, self._fhe.BINARY):
                raise OSError("a result could not be written")
            return path.read_bytes()

    def _load(self, kind: str, content: bytes) -> Any:
        with scratch() as path:
            path.write_bytes(content)
            thing, is_valid = getattr(self._fhe, f"Deserialize{kind}")(str(path), self._fhe.BINARY)
        if not is_valid:
            raise ValueError("a key or ciphertext is damaged")
        return thing


def main() -> None:
    """Each answer starts with an error message, which is empty if all went well."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the library prints must not mix with the answers
    try:
        import openfhe

        service = _Service(openfhe)
    except (ImportError, AttributeError) as error:
        send(answers, [str(error).encode() or b"it does not import"])
        return
    send(answers, [b""])
    while True:
        try:
            name, *arguments = receive(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer = [b"", *getattr(service, name.decode())(*arguments)]
        except (RuntimeError, ValueError, OSError, MemoryError) as error:
            answer = [str(error).encode() or b"it failed"]
        send(answers, answer)
        del arguments, answer  # a key is almost a gigabyte


if __name__ == "__main__":
    main()
