"""Five ways to put privacy and fairness together, side by side."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evenveil._base import Ints, MissingExtraError, Progress, Result, require
from evenveil.catalogue import KINDS
from evenveil.federated.agreement import SCORECARD
from evenveil.mitigation import FairLogisticRegression, FairThresholds, ResponseThresholds
from evenveil.privacy.accountant.base import Accountant
from evenveil.release import synthesize
from evenveil.release.levels import Levelled, cross
from evenveil.scorecard.classifier import PrivateFairClassifier
from evenveil.store.objects import write_object
from evenveil.studies.alignment import federate
from evenveil.studies.design import SECONDS, Arms, Claim, Study, Trial
from evenveil.studies.people import PARITY, People, audited, member_attack
from evenveil.tasks.audit import AuditConfig

_NEITHER = "Neither"
_A, _B, _C, _D, _E = _FIVE = (
    "A: synthetic table",
    "B: one learner",
    "C: noisy groups",
    "D: federation",
    "E: secure audit",
)


def by_label_and_group(
    budget: Accountant,
    table: Levelled,
    target: int | None,
    sensitive: Sequence[int],
    share: float,
    rows: int,
    random: np.random.Generator,
    progress: Progress,
) -> list[Ints]:
    """A quick generator for `synthesize`, whose columns are independent given label and group.

    Privacy argument. It reads the rows through one histogram of label and group, and one of those
    and each other column. A row counts once in each.
    """
    given = [*sensitive, *([] if target is None else [target])]
    others = [column for column in range(len(table.sizes)) if column not in given]
    cliques = [given, *([*given, column] for column in others)]
    tables = [cross(table.codes, table.sizes, clique) for clique in cliques]
    first, *rest = (
        counts.clip(0) + 1e-9 for counts in budget.histograms("Count", share, tables).arrays
    )
    cells = random.choice(len(first), rows, p=first / first.sum())
    made = dict(zip(given, np.unravel_index(cells, [table.sizes[c] for c in given]), strict=True))
    for column, counts in zip(others, rest, strict=True):
        ends = counts.reshape(len(first), -1).cumsum(axis=1)[cells]
        made[column] = (ends < random.random((rows, 1)) * ends[:, -1:]).sum(axis=1)
    return [made[column] for column in sorted(made)]


def _sanitised(trial: Trial, train: People) -> People:
    y, groups = train.y.name, train.groups.name
    made = synthesize(
        train.frame,
        epsilon=1.0,
        target=y,
        sensitive=groups,
        generator=by_label_and_group,
        schema=train.schema,
        noise=trial.noise(),
        random_state=trial.seed,
    ).table
    return replace(train, X=made.drop(y, groups), y=made[y], groups=made[groups])


def _secure_audit(model: Any, test: People) -> Result:
    from evenveil.tasks.secure_audit.auditor import Brief
    from evenveil.tasks.secure_audit.local import audit_locally

    with tempfile.TemporaryDirectory() as scratch:
        rows, saved = Path(scratch, "rows.parquet"), Path(scratch, "model.evenveil")
        test.frame.write_parquet(rows)
        write_object(saved, model, KINDS)
        config = AuditConfig((test.groups.name,), test.y.name, "1")
        return audit_locally(Brief([rows], config, test.schema), saved, "mpc", [], 600.0)


def _processor_time() -> float:
    """Count the parties' own processes too."""
    return sum(os.times()[:4])


def _architectures(trial: Trial) -> Arms:
    train, test = trial.split()
    seed, arms = trial.seed, Arms()
    learners: dict[str, Callable[[], Any]] = {
        _NEITHER: lambda: train.fit(FairLogisticRegression(fairness=None)),
        _A: lambda: _sanitised(trial, train).fit(FairThresholds(random_state=seed)),
        _B: lambda: train.fit(PrivateFairClassifier(noise=trial.noise(), random_state=seed)),
        _C: lambda: train.fit(ResponseThresholds(noise=trial.noise(), random_state=seed)),
        _D: lambda: federate(trial, train, 1.0, SCORECARD),
        _E: lambda: train.fit(FairLogisticRegression(group_blind=False)),
    }
    try:
        require("mpyc", "crypto")
    except MissingExtraError as error:
        trial.notes.append(f"E was left out. {error}")
        del learners[_E]
    for name, learn in learners.items():
        start = _processor_time()
        model = learn()
        decisions = test.decisions(model)
        figures = audited(_secure_audit(model, test)) if name == _E else test.judge(decisions)
        seconds = _processor_time() - start
        attack = member_attack(train, test, lambda rows: rows.scores(model))  # noqa: B023
        arms[name] = figures | {
            "Member guessed": attack["overall"]["accuracy"]["value"],
            "Group guessed": test.group_attack(decisions),
            SECONDS: seconds,
        }
    return arms


ARCHITECTURES = Study(
    _architectures,
    tuple(Claim(f"{name[0]} narrows the gap", PARITY, name, "below", _NEITHER) for name in _FIVE),
    "Each aims at demographic parity, and A to D run at ε = 1. A learns fair thresholds from a "
    "synthetic table, B is the scorecard of train, C learns thresholds from randomised groups, and "
    "D is the scorecard over five sites. E is fair logistic regression, measured by a three-party "
    "audit. Attacks are scored by balanced accuracy: on scores for membership, on decisions for "
    "the group. Seconds are processor time to train and audit.",
    "One method stands for each architecture, and no paper's own is rerun. To be quick, A draws "
    "each column given only the label and the group; evenveil synthesize keeps more. A weak attack "
    "proves no privacy.",
    rows=20_000,
    seeds=5,
    remarks={
        "Who is trusted": {
            _NEITHER: "Whoever gets the model",
            _A: "The curator, but not the learner",
            _B: "The learner",
            _C: "The learner, with all but the groups; the decider, with those",
            _D: "Each site, with its own rows; at most one sides with the server",
            _E: "The company, with its training rows; no two of three parties collude",
        },
        "What its design protects": {
            _NEITHER: "Nothing",
            _A: "Each training row, by ε",
            _B: "Each training row, by ε",
            _C: "Each training row's group, by ε, and nothing else",
            _D: "Each training row, by ε",
            _E: "The weights and the audit's rows, by secret shares and no ε",
        },
    },
)
