"""Synthesise or mine a file."""

import pkgutil
from collections.abc import Sequence
from typing import Any

from evenveil._base import Json, PathLike, Progress, check_choice
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import guarantee_json
from evenveil.privacy.sidecar import Synthetic
from evenveil.release.patterns import mined
from evenveil.release.synthesis.table import Wanted, synthesized
from evenveil.tables.io.files import open_table
from evenveil.tables.io.writing import check_format
from evenveil.tables.schema import Schema

_GANS = {"gan": "dense", "convolutional-gan": "convolutional"}


def generator_named(method: str) -> Any:
    check_choice("--method", method, ["marginals", *_GANS])
    if method == "marginals":
        return None
    return pkgutil.resolve_name("evenveil.deep:GanGenerator")(method=_GANS[method])


def synthesize_file(
    path: PathLike,
    out: PathLike,
    wanted: Wanted,
    schema: Schema,
    privacy: PrivacyConfig,
    progress: Progress,
) -> Synthetic:
    check_format(out)
    named = [wanted.target, *wanted.sensitive, *wanted.drop, privacy.person]
    source = open_table(path, [name for name in named if name is not None], schema, private=True)
    made = synthesized(source.header, source.read, wanted, schema, privacy, None, progress)
    made.write(out)
    return made


def mine_file(
    path: PathLike,
    drop: Sequence[str],
    top: int,
    length: int,
    absent: Sequence[str],
    schema: Schema,
    privacy: PrivacyConfig,
) -> Json:
    named = [*drop, *([] if privacy.person is None else [privacy.person])]
    source = open_table(path, named, schema, private=True)
    found = mined(source.header, source.read, drop, top, length, absent, schema, privacy)
    return {
        "format": 1,
        "kind": "patterns",
        **guarantee_json(found.guarantee),
        "patterns": found.value.to_dicts(),
    }
