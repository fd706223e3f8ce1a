"""`evenveil serve`."""

from pathlib import Path

from evenveil._base.extras import require
from evenveil.cli import flags
from evenveil.cli.output import tell, warn


def run(
    model: flags.Model,
    /,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    token_file: Path | None = None,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    max_rows: int = 1_000,
    max_bytes: int = 1 << 20,
    ids: flags.Ids = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> None:
    """Answer requests for decisions over HTTP, with reasons and flags.

    Parameters
    ----------
    port
        Default: 8000. With 0, any free one.
    host
        The address to listen on. Any but a loopback one needs a token. Default: 127.0.0.1.
    token_file
        A file with the token that clients must send. Default: the variable EVENVEIL_TOKEN.
    tls_cert
        A PEM certificate, to answer over HTTPS.
    tls_key
        Its private key, unless that is in the same file.
    max_rows
        The most rows in one request. Default: 1000.
    max_bytes
        The most bytes in one request. Default: 1048576.
    decimal
        The decimal mark, . or , of numbers that come as text. Default: as in training.
    dates
        day-first or month-first, for dates such as 01/02/2024. Default: as in training.
    """
    for module in ("fastapi", "uvicorn"):
        require(module, "serve")
    from evenveil.serve import server
    from evenveil.serve.access import read_token
    from evenveil.serve.app import create_app
    from evenveil.serve.bodies import Limits
    from evenveil.tasks.model_files.answers import Answerer

    address, limits = server.Address(host, port, tls_cert, tls_key), Limits(max_rows, max_bytes)
    token, known = read_token(token_file), flags.Written(decimal=decimal, dates=dates).declared()
    app = create_app(Answerer.open(model, known.notation, ids), limits, token, warn)
    with address.listen(token is not None, warn) as listener:
        server.run(app, address, listener, tell)
