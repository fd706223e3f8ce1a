"""Who may ask: whoever holds the token or, if there is none, a program on this machine."""

import hashlib
import hmac
import ipaddress
import os
import re
from http import HTTPStatus
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from evenveil._base import InputError
from evenveil.serve.replies import RefusalError

TOKEN_VARIABLE = "EVENVEIL_TOKEN"
HEALTH = "/health"
_SHORTEST, _LONGEST = 16, 1_000
_TOKEN = re.compile(rb"[!-~]{%d,%d}" % (_SHORTEST, _LONGEST))
_HOST = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<name>[^:]+))(?::[0-9]*)?")
HOW_TO_MAKE = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'


def read_token(path: Path | None) -> bytes | None:
    """Read the token from a file or else the environment: others can read a command line."""
    if path is not None:
        with path.open("rb") as file:
            token = file.read(2 * _LONGEST).strip()
    elif TOKEN_VARIABLE in os.environ:
        token = os.fsencode(os.environ[TOKEN_VARIABLE]).strip()
    else:
        return None
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"The token in {path or TOKEN_VARIABLE} must be {_SHORTEST} to {_LONGEST:,} ASCII "
            f"characters, with no spaces. {HOW_TO_MAKE}"
        )
    return token


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


class Guard:
    """With a token, every request but a health check must bear it.

    Without one, the `Host` header must name this machine. Otherwise a web page could point its own
    name at the loopback address, and have a visitor's browser ask for decisions.
    """

    def __init__(self, app: ASGIApp, token: bytes | None) -> None:
        self._app, self._digest = app, token and hashlib.sha256(token).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if not self._digest:
            if not _names_this_machine(_header(scope, b"host").decode("latin-1")):
                said = "Without a token, the Host header must be localhost or a loopback address."
                answer = RefusalError(HTTPStatus.FORBIDDEN, said).reply()
        elif scope["path"] != HEALTH and not self._bears_token(scope, self._digest):
            said = "Send the server's token in the header Authorization: Bearer TOKEN."
            answer = RefusalError(HTTPStatus.UNAUTHORIZED, said).reply(
                {"www-authenticate": "Bearer"}
            )
        await answer(scope, receive, send)

    @staticmethod
    def _bears_token(scope: Scope, digest: bytes) -> bool:
        """Digests are compared, so that the time taken shows not even the token's length."""
        scheme, _, given = _header(scope, b"authorization").partition(b" ")
        matches = hmac.compare_digest(hashlib.sha256(given.strip()).digest(), digest)
        return matches and scheme.lower() == b"bearer"


def _header(scope: Scope, wanted: bytes) -> bytes:
    """A header that comes twice counts as absent."""
    found = [value for name, value in scope["headers"] if name == wanted]
    return found[0] if len(found) == 1 else b""


def _names_this_machine(host: str) -> bool:
    found = _HOST.fullmatch(host)
    name = (found["six"] or found["name"]).lower() if found else ""
    return name.removesuffix(".") == "localhost" or is_loopback(name)
