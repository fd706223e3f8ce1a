"""Every method in evenveil, listed by a module for each area.

The list drives `evenveil methods`, the docs' method table and the contract tests.
"""

from evenveil._base.errors import InputError, near_match
from evenveil.catalogue import (
    attacks,
    audit,
    cluster,
    crypto,
    deep,
    encrypted,
    fair,
    federated,
    mitigations,
    private,
    release,
    rl,
    semisupervised,
    studies,
    text,
)
from evenveil.catalogue.method import Method

_AREAS = [attacks, audit, cluster, crypto, deep, encrypted, fair, federated]
_AREAS += [mitigations, private, release, rl, semisupervised, studies, text]
METHODS: tuple[Method, ...] = tuple(method for area in _AREAS for method in area.METHODS)

KINDS: dict[str, str] = {method.kind: method.object for method in METHODS if method.kind}
"""The closed list of classes that a model file can hold, by their stable names."""


def check_trainable(name: str) -> Method:
    """Return the method of this name, if `train` and `compare` can run it."""
    named = {method.name: method for method in METHODS}
    found = named.get(name.strip().lower().replace("_", "-"))
    if found is None:
        names = [method.name for method in METHODS if method.trainable]
        hint = near_match(name, names) or " See evenveil methods."
        raise InputError(f"There is no training method {name!r}.{hint}")
    if not found.trainable:
        raise InputError(
            f"{found.name} is no classifier that runs on a table alone. Use it from Python: "
            f"{found.object.replace(':', '.')}."
        )
    return found


def method_of(estimator: object) -> Method | None:
    """Return the entry of this estimator's class whose settings it matches best."""
    kind = type(estimator)
    own = [m for m in METHODS if m.object.endswith(f":{kind.__name__}")]
    return max(
        own if kind.__module__.startswith("evenveil.") else (),
        key=lambda m: sum(getattr(estimator, key, None) == v for key, v in m.settings.items()),
        default=None,
    )
