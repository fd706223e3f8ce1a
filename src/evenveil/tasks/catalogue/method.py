"""One entry of the catalogue."""

from dataclasses import asdict, dataclass

from evenveil._base.types import Json


@dataclass(frozen=True)
class Method:
    """`fidelity` is "reproduces" where the code follows its papers, and "after" elsewhere."""

    name: str
    area: str
    object: str
    papers: tuple[str, ...]
    guarantee: str
    fidelity: str
    summary: str
    trainable: bool = False

    def to_dict(self) -> Json:
        return {**asdict(self), "papers": list(self.papers)}
