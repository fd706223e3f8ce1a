"""`evenveil.attack`."""

from typing import Any

from evenveil.attacks.targets import read_members
from evenveil.metrics.gaps import DEFAULT_MAX_GAP
from evenveil.report.result import Report
from evenveil.tables.frames import check_aligned
from evenveil.tasks.attack import Effort, Victim, attack_model


def attack(
    model: Any,
    X: Any,
    y: Any,
    *,
    member: Any,
    sensitive_features: Any,
    shadow_models: int = Effort.shadow_models,
    canaries: int = Effort.canaries,
    max_advantage: float = DEFAULT_MAX_GAP,
    random_state: int = 0,
) -> Report:
    """Measure what your own fitted classifier leaks, and about whom. The report is not private.

    Parameters
    ----------
    model
        Any scikit-learn classifier or Pipeline. It is not changed, and no ledger is charged.
    X, y, member, sensitive_features
        The rows that trained it, for which `member` is true, together with other rows from the
        same population.
    shadow_models
        How many copies to train for the likelihood-ratio attack: 0, or an even number from 4.
    canaries
        How many made-up rows to plant in one more copy, for a lower bound on ε. 0 for none.
    max_advantage
        The largest advantage (true less false positive rate) of a membership attack that passes.
    """
    effort = Effort(shadow_models, canaries, max_advantage, random_state)
    check_aligned(X=X, y=y, member=member, sensitive_features=sensitive_features)
    victim = Victim(model, X, y, sensitive_features)
    return Report(attack_model(victim, read_members(member), sensitive_features, effort))
