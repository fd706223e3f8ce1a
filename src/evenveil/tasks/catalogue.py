"""Every method in evenveil. This list drives `evenveil methods`, the docs and contract tests."""

from dataclasses import asdict, dataclass

from evenveil._base.errors import InputError, near_match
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


DEFAULT_METHOD = "private-fair-scorecard"

METHODS = (
    Method(
        DEFAULT_METHOD,
        "supervised",
        "evenveil:PrivateFairClassifier",
        ("Abadi 2016", "Hardt 2016", "Agarwal 2018", "Lou 2013", "Dong 2022"),
        "(epsilon, delta)-DP for a row or a person",
        "after",
        "A scorecard learned by noisy descent, and a fair rule solved from noisy counts.",
        trainable=True,
    ),
    Method(
        "group-audit",
        "audit",
        "evenveil:audit",
        ("Dwork 2012", "Hardt 2016", "Wilson 1927", "Newcombe 1998"),
        "(epsilon, delta)-DP if given an epsilon; otherwise none",
        "after",
        "Demographic parity, equal opportunity and equalized odds, with intervals and verdicts.",
    ),
)


def check_trainable(name: str) -> None:
    names = [method.name for method in METHODS if method.trainable]
    if name.strip().lower().replace("_", "-") not in names:
        hint = near_match(name, names) or f" Use {', '.join(names)}."
        raise InputError(f"There is no training method {name!r}.{hint}")
