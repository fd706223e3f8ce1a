"""What the server sends back. No error repeats a value from the request."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_LONGEST_NAME = 100


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    body = json.dumps(content, allow_nan=False, separators=(",", ":"))
    return Response(body, status, {**_HEADERS, **(headers or {})}, "application/json")


class RefusalError(Exception):
    """A request that gets this `status`, because of the `field` of the record at `row`."""

    def __init__(
        self, status: int, why: str, field: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(why)
        self.status, self.field, self.row = status, field and field[:_LONGEST_NAME], row

    def reply(self, headers: Mapping[str, str] | None = None) -> Response:
        record = None if self.row is None else f"rows[{self.row}]"
        place = ".".join(filter(None, [record, self.field]))
        detail = f"{place}: {self}" if place else str(self)
        return reply({"detail": detail, "row": self.row, "field": self.field}, self.status, headers)
