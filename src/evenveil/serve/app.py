"""The routes."""

import traceback
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request, Response
from polars.exceptions import PanicException
from starlette.types import ASGIApp

from evenveil._base import Json
from evenveil.serve.access import HEALTH, Guard
from evenveil.serve.bodies import Limits, records_of
from evenveil.serve.replies import RefusalError, reply
from evenveil.serve.schemas import description_of
from evenveil.tasks.model_files.answers import Answerer, FieldError


def create_app(
    answerer: Answerer, limits: Limits, token: bytes | None, warn: Callable[[str], None]
) -> ASGIApp:
    """FastAPI's own pages are off, because they fetch scripts from elsewhere. So is its checking
    of bodies, whose errors repeat them."""
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, redirect_slashes=False)

    @app.post("/decide")
    async def decide(request: Request) -> Response:
        try:
            return reply({"rows": answerer.answers(await records_of(request, limits))})
        except RefusalError as refusal:
            return refusal.reply()
        except FieldError as error:
            status = HTTPStatus.UNPROCESSABLE_ENTITY
            return RefusalError(status, str(error), error.field, error.row).reply()
        except (Exception, PanicException) as error:  # its message might quote a cell
            last = traceback.extract_tb(error.__traceback__)[-1]
            warn(f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}.")
            said = "The server failed to decide these rows."
            return RefusalError(HTTPStatus.INTERNAL_SERVER_ERROR, said).reply()

    pages: dict[str, Json] = {
        HEALTH: {"status": "ok"},
        "/guarantee": dict(answerer.guarantee),
        "/openapi.json": description_of(answerer, limits, token is not None),
    }
    pages["/"] = {"POST": ["/decide"], "GET": list(pages)}
    for path, content in pages.items():
        app.add_api_route(path, _constant(content), methods=["GET", "HEAD"])
    return Guard(app, token)


def _constant(content: Json) -> Callable[[], Awaitable[Response]]:
    async def page() -> Response:
        return reply(content)

    return page
