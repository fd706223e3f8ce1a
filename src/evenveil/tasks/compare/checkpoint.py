"""The finished trials, kept in a file so that a comparison can be resumed or extended."""

import json
import math
from pathlib import Path

from evenveil._base import InputError, Json, PathLike, write_atomically
from evenveil.metrics.gaps import NOTIONS
from evenveil.tables.io.databases import digest_of

FORMAT = 1
MAX_BYTES = 64 << 20
FIGURES = ("accuracy", "selection_rate", "majority", "seconds", *NOTIONS)
_EVIDENCE = ("judged_at", "least_gap", "ratio", "most_ratio")
_KIND = "compare checkpoint"


def fingerprint(data: PathLike, config: object) -> str:
    digest = digest_of(data)
    digest.update(json.dumps(config, default=str).encode())
    return digest.hexdigest()


class Checkpoint:
    """With no `path`, nothing is kept."""

    def __init__(self, path: PathLike | None, config: str) -> None:
        self._path, self._config = path, config
        self.trials: dict[str, Json] = {}
        if path is not None and Path(path).exists():
            self.trials = self._read(Path(path))

    def add(self, key: str, trial: Json) -> None:
        self.trials[key] = trial
        if self._path is not None:
            held = {"format": FORMAT, "kind": _KIND, "question": self._config}
            write_atomically(self._path, json.dumps({**held, "trials": self.trials}).encode())

    def _read(self, path: Path) -> dict[str, Json]:
        try:
            held = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_BYTES else {}
            is_valid = (held["format"], held["kind"]) == (FORMAT, _KIND)
            is_valid = is_valid and all(map(_is_trial, held["trials"].values()))
            same = held["question"] == self._config
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            is_valid = same = False
        if not is_valid:
            raise InputError(f"{path} is not a checkpoint of compare. Choose another name.")
        if not same:
            raise InputError(
                f"{path} belongs to a comparison of other data, columns or settings. Choose "
                "another name, or delete it."
            )
        return dict(held["trials"])


def _is_trial(trial: Json) -> bool:
    if "error" in trial:
        return isinstance(trial["error"], str)
    figures = all(trial[name] is None or math.isfinite(trial[name]) for name in FIGURES)
    texts = trial["notes"]
    if "evidence" in trial:
        figures &= all(0 <= trial["evidence"][name] <= 1 for name in _EVIDENCE)
        texts = [*texts, *trial["evidence"]["objections"]]
    return figures and all(isinstance(text, str) for text in texts)
