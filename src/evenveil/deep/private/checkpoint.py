"""Tensors with a JSON record, in one safetensors file."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evenveil._base import InputError, Json, PathLike, require, write_atomically
from evenveil.privacy.guarantee import Guarantee, NoGuarantee
from evenveil.store.archive import DAMAGE
from evenveil.store.records import Reader

FORMAT = 1


def write_tensors(path: PathLike, kind: str, record: Json, tensors: Mapping[str, Any]) -> None:
    require("safetensors", "torch")
    from safetensors.torch import save

    said = json.dumps({"format": FORMAT, "kind": kind, **record}, allow_nan=False)
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, save(copies, {"evenveil": said}))


@contextmanager
def read_tensors(path: PathLike, kind: str) -> Iterator[tuple[Json, dict[str, Any]]]:
    """Give the record and the tensors. What goes wrong with them becomes an InputError."""
    require("safetensors", "torch")
    from safetensors import SafetensorError, safe_open

    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["evenveil"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if record["format"] > FORMAT:
            raise InputError(f"{path} has format {record['format']}. Upgrade evenveil to open it.")
        if record["kind"] != kind:
            raise InputError(f"{path} holds a {record['kind']}, not a {kind}.")
        yield record, tensors
    except InputError:
        raise
    except (*DAMAGE, SafetensorError):
        raise InputError(
            f"{path} is damaged, is for another module, or is not an evenveil {kind}. Weights "
            "alone do not say what they cost."
        ) from None


def guarantee_from(record: Json) -> Guarantee | NoGuarantee:
    """Undo `guarantee_json`."""
    said = record["guarantee"]
    found: Guarantee | NoGuarantee = (
        NoGuarantee(**record["not_private"])
        if said is None
        else Reader([]).rebuild(Guarantee, said)
    )
    return found
