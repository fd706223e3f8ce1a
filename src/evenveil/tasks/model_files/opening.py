"""Open a model file for a command. A scorecard needs no scikit-learn, which is slow to import."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from evenveil._base.atomic import PathLike
from evenveil._base.types import Json
from evenveil.catalogue import KINDS
from evenveil.metrics.summary import on_synthetic_rows
from evenveil.privacy.guarantee import Guarantee, guarantee_json
from evenveil.scorecard.model import FairModel
from evenveil.scorecard.state import KIND, Saved
from evenveil.store.archive import open_archive
from evenveil.store.objects import Unpacker
from evenveil.tables.schema import Schema

if TYPE_CHECKING:
    from evenveil.tasks.model_files.adapter import Hosted


@dataclass(frozen=True)
class Usage:
    """What `train` keeps beside an estimator: the method's name, how the file was written, and its
    guarantee if the file was itself a release. It is `synthetic` if any of its rows were."""

    method: str | None = None
    layout: Schema = field(default_factory=Schema)
    released: Guarantee | None = None
    synthetic: bool = False

    def covering(self, result: Json) -> Json:
        if self.synthetic or self.released is not None:
            result = on_synthetic_rows(result)
        if self.released is None:
            return result
        kept = {key: value for key, value in result.items() if key != "not_private"}
        return kept | guarantee_json(self.released)


def _read(manifest: Json, arrays: list[NDArray[Any]]) -> FairModel | tuple[Any, Usage]:
    if manifest["kind"] == KIND:
        return Saved.of(manifest, arrays).model
    reader = Unpacker(arrays, KINDS)
    return reader.unpack(manifest), reader.rebuild(Usage, manifest.get("usage", {}))


def open_model(path: PathLike) -> "FairModel | Hosted":
    """Open a classifier of raw tables."""
    found = open_archive(path, _read)
    if isinstance(found, FairModel):
        return found
    from evenveil.tasks.model_files.adapter import Hosted

    return Hosted(*found)


def describe_file(path: PathLike) -> Json:
    found = open_archive(path, _read)
    if isinstance(found, FairModel):
        from evenveil.tasks.model_files.describe import describe

        return describe(found)
    from evenveil.tasks.model_files.overview import overview

    return found[1].covering(overview(found[0], found[1].method))
