"""What a model file says of how `train` made it."""

from dataclasses import dataclass, field

from evenveil._base import Result
from evenveil.metrics.summary import on_synthetic_rows
from evenveil.privacy.guarantee import Guarantee, guarantee_json
from evenveil.tables.schema import Schema


@dataclass(frozen=True)
class Usage:
    """What `train` keeps beside an estimator: the method's name, how the file was written, and its
    guarantee if the file was itself a release. It is `synthetic` if any of its rows were."""

    method: str | None = None
    layout: Schema = field(default_factory=Schema)
    released: Guarantee | None = None
    synthetic: bool = False

    def covering(self, result: Result) -> Result:
        if self.synthetic or self.released is not None:
            result = on_synthetic_rows(result)
        if self.released is None:
            return result
        kept = {key: value for key, value in result.items() if key != "not_private"}
        return {**kept, **guarantee_json(self.released)}
