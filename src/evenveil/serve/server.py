"""Listen on a socket, and answer until stopped."""

import contextlib
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from evenveil._base import InputError, check_number
from evenveil.serve.access import HOW_TO_MAKE, TOKEN_VARIABLE, is_loopback

_BACKLOG = 2_048
_GRACE = 10  # seconds for open requests, once the server is told to stop


@dataclass(frozen=True)
class Address:
    """Where to listen, and the `certificate` and its `key` if it is to be with TLS."""

    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        check_number("--port", self.port, 0, 65_535)
        if self.key and not self.certificate:
            raise InputError("--tls-key needs --tls-cert.")

    def listen(self, with_token: bool, warn: Callable[[str], None]) -> socket.socket:
        """Refuse to be reached from other machines without a token, before anything is bound."""
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise InputError(f"--host {self.host!r} is no address of this machine.") from None
        family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        local = is_loopback(str(address[0]))
        if not (local or with_token):
            raise InputError(
                f"Other machines could reach {self.host}, so it needs a token. Put one in "
                f"{TOKEN_VARIABLE}, or in a file that --token-file names. {HOW_TO_MAKE}"
            )
        if not (local or self.certificate):
            warn("Rows and the token travel in the clear. Give --tls-cert, or use a TLS proxy.")
        try:
            bound = socket.create_server(address[:2], family=family, backlog=_BACKLOG)
        except OSError as error:
            why = os.strerror(error.errno or 0)
            raise InputError(f"Cannot listen on port {self.port} of {self.host}: {why}.") from None
        # asyncio sends small answers at once only on a socket that names its protocol.
        return socket.socket(family, kind, protocol, bound.detach())


def run(
    app: ASGIApp, address: Address, listener: socket.socket, tell: Callable[[str], None]
) -> None:
    """No request is logged, since even its path may hold a row."""
    config = uvicorn.Config(
        app,
        log_config=None,  # uvicorn's own would close the handlers of the whole process
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        workers=1,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_GRACE,
        ssl_certfile=address.certificate,
        ssl_keyfile=address.key,
    )
    try:
        config.load()
    except OSError:
        raise InputError(
            "--tls-cert and --tls-key must be a PEM certificate and its key."
        ) from None
    host, port = listener.getsockname()[:2]
    shown = f"[{host}]" if ":" in host else host
    tell(f"Listening on {'https' if address.certificate else 'http'}://{shown}:{port}")
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
