"""Learning from a released table, which costs no privacy."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from evenveil._base import InputError, PathLike
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import Guarantee
from evenveil.privacy.sidecar import learned_from, read_sidecar, sidecar_of
from evenveil.scorecard.state import ScorecardState
from evenveil.tables.schema import Schema

NEARLY_EXACT = PrivacyConfig(100.0)
"""What a private learner is given for made-up rows, so that its own noise hardly matters."""


def inherited(
    paths: Sequence[PathLike],
    asked: PrivacyConfig | None,
    person: str | None,
    schema: Schema,
    tell: Callable[[str], None],
) -> Guarantee | None:
    """Return the guarantee of whatever is learned from the file, if it is a release."""
    if len(paths) != 1 or not sidecar_of(paths[0]).exists():
        return None
    promise = read_sidecar(paths[0])
    if not isinstance(promise, Guarantee):
        tell(f"warning: {promise.reason} It is protected like real data, but earns no verdict.")
        return None
    if asked is not None and (asked.epsilon < promise.epsilon or asked.delta < promise.delta):
        raise InputError(
            f"{paths[0]} is synthetic, at epsilon {promise.epsilon:g} and delta {promise.delta:g}. "
            "Noise on its made-up rows would not protect the real people any better. Leave "
            "--epsilon out."
        )
    if person is not None and promise.unit != "person":
        raise InputError(
            f"{paths[0]} is synthetic, and protects each real row, not each person. Give --person "
            "to evenveil synthesize instead."
        )
    NEARLY_EXACT.charge(
        "train", schema
    )  # free, but it refuses a schema that was read from real rows
    tell(f"{paths[0]} is synthetic, so this costs no budget and keeps epsilon {promise.epsilon:g}.")
    return learned_from(promise)


def restated(saved: ScorecardState, promise: Guarantee) -> ScorecardState:
    return replace(saved.restated(promise), epsilon=promise.epsilon, delta=promise.delta)
