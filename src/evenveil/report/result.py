"""A result as Python users hold it."""

import copy

from evenveil._base import Json, PathLike, Result, write_atomically


class Report:
    """The result of `audit`, `inspect` or `monitor`. It prints as text and renders in a notebook.

    `result` is what `to_dict` returns.
    """

    def __init__(self, result: Result) -> None:
        self._result = result

    @property
    def verdict(self) -> str:
        """The worst verdict among the notions judged: "pass", "fail" or "inconclusive"."""
        return str(self._result["verdict"])

    def to_dict(self) -> Json:
        """Return what the command line prints with `--json`."""
        return copy.deepcopy(dict(self._result))

    def to_html(self, path: PathLike | None = None) -> str:
        """Return a self-contained page, and write it to `path` if given."""
        from evenveil.report.page import render_page

        page = render_page(self._result)
        if path is not None:
            write_atomically(path, page.encode())
        return page

    def __repr__(self) -> str:
        from evenveil.report.terminal import as_text

        return as_text(self._result)

    def _repr_html_(self) -> str:
        from evenveil.report.page import render_frame

        return render_frame(self._result)
