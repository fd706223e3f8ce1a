"""Guess who was in the training data, and see whether some groups are easier to guess."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from evenveil._base import Floats, InputError, Ints, Json, Mask
from evenveil.attacks.targets import MIN_ROWS, Targets, check_both_sides, read_members
from evenveil.metrics.counts import UNLABELLED
from evenveil.metrics.figures import Estimates, difference, entries, undefined, written
from evenveil.metrics.gaps import (
    DEFAULT_MAX_GAP,
    FAIL,
    INCONCLUSIVE,
    Gap,
    check_max_gap,
    largest_gap,
    worst,
)
from evenveil.metrics.individual import outputs_of
from evenveil.metrics.rates import Tally, z_score
from evenveil.metrics.results import Figure
from evenveil.metrics.scores import ranked_rows
from evenveil.tables.frames import as_column, check_aligned, spell_label
from evenveil.tables.groups import exact_values
from evenveil.tables.labels import positive_among, positives

FALSE_ALARMS = (0.01, 0.001)
_TOO_FEW = "There are too few rows inside or outside the training data."


def membership_inference(
    y_true: Any,
    scores: Any,
    *,
    member: Any,
    sensitive_features: Any,
    pos_label: Any = None,
    max_advantage: float = DEFAULT_MAX_GAP,
    random_state: int = 0,
) -> Json:
    """Guess from a model's loss which rows trained it (Chang and Shokri 2021). Not private.

    `scores` are its probabilities of the positive label, and `member` marks the training rows.
    The others must be a sample of the same population. Each group and label gets a threshold,
    chosen on half of the rows and scored on the other half.

    Returns, `overall` and for each group, the `advantage` (true less false positive rate), the
    balanced `accuracy`, the `auc` and the true positive rate at low false positive rates; and for
    each of the `attributes`, the `gap` between its groups' advantages (Ekstrand and others 2018). A
    group passes if the attack's advantage is within `max_advantage`.
    """
    check_max_gap(max_advantage)
    check_aligned(
        y_true=y_true, scores=scores, member=member, sensitive_features=sensitive_features
    )
    labels, confidence = confidence_of(y_true, scores, pos_label)
    targets = Targets.of(sensitive_features, np.random.default_rng(random_state))
    kept, inside = labels >= 0, read_members(member)
    return by_loss(confidence[kept], labels[kept], inside[kept], targets[kept], max_advantage)


def confidence_of(y_true: Any, scores: Any, pos_label: Any) -> tuple[Ints, Floats]:
    """Return each row's label, or -1 if it has none, and the probability given to it."""
    truth, chances = as_column(y_true, "y_true"), outputs_of(scores, "scores")
    if not np.all((chances >= 0) & (chances <= 1)):
        raise InputError("The scores must be probabilities of the positive label, from 0 to 1.")
    positive = positive_among(exact_values(truth), spell_label(pos_label), truth.name)
    labels = positives(truth, positive, UNLABELLED)
    return np.where(labels == UNLABELLED, -1, labels), np.where(labels, chances, 1 - chances)


def by_loss(confidence: Floats, labels: Ints, member: Mask, targets: Targets, limit: float) -> Json:
    """Rank each row among those of its group and label, whose losses are comparable."""
    cells = targets.group_ids * (labels.max(initial=0) + 1) + labels
    ranks = np.empty(len(cells))
    for rows in _rows_of_each(cells):
        ranks[rows] = (rankdata(confidence[rows]) - 0.5) / len(rows)
    return by_signal(ranks, labels, member, targets, limit)


def by_signal(signal: Floats, labels: Ints, member: Mask, targets: Targets, limit: float) -> Json:
    """Score an attack that takes a higher `signal` for a sign of membership."""
    check_both_sides(member)
    tuning = targets.tuning
    cuts = np.full(len(signal), _best_cut(signal[tuning], member[tuning]))
    for rows in _rows_of_each(targets.group_ids * (labels.max() + 1) + labels):
        seen = rows[tuning[rows]]
        if min(member[seen].sum(), (~member[seen]).sum()) >= MIN_ROWS:
            cuts[rows] = _best_cut(signal[seen], member[seen])
    outcome = _Outcome(signal, signal >= cuts, member, ~tuning)

    everyone = np.zeros(len(signal), dtype=np.intp)
    overall = outcome.entries(everyone, 1)[0]
    advantage = overall["advantage"]
    verdicts = [INCONCLUSIVE if advantage["value"] is None else Gap(**advantage).verdict(limit)]
    attributes, grouped = [], list(targets.grouped())
    together = z_score(max(sum(len(grouping) for grouping, _ in grouped), 1))
    for grouping, groups in grouped:
        caught, alarms = outcome.rates(groups, len(grouping))
        exposed = difference(caught, alarms, together)[1] > limit
        verdicts += [FAIL] * bool(exposed.any())
        found = zip(grouping.names, exposed, outcome.entries(groups, len(grouping)), strict=True)
        attributes.append(
            {
                "columns": grouping.columns,
                "groups": [{"group": n, "exposed": bool(flag), **e} for n, flag, e in found],
                "gap": _equal_protection(caught, alarms, limit),
            }
        )
    return {"verdict": worst(verdicts), "overall": overall, "attributes": attributes}


def _rows_of_each(cells: Ints) -> list[Ints]:
    order = np.argsort(cells, kind="stable")
    return list(np.split(order, np.flatnonzero(np.diff(cells[order])) + 1))


def _roc(signal: Floats, member: Mask) -> tuple[Floats, Floats, Floats]:
    """Return the falling thresholds, from infinity, and the true and false positive rates."""
    cuts, places = np.unique(-signal, return_inverse=True)
    caught, alarms = (
        np.append(0, np.bincount(places[side], minlength=len(cuts)).cumsum()) / max(side.sum(), 1)
        for side in (member, ~member)
    )
    return np.append(np.inf, -cuts), caught, alarms


def _best_cut(signal: Floats, member: Mask) -> float:
    cuts, caught, alarms = _roc(signal, member)
    return float(cuts[np.argmax(caught - alarms)])


def _equal_protection(caught: Tally, alarms: Tally, limit: float) -> Json:
    error = np.sqrt(caught.variances()[0] + alarms.variances()[0])
    advantages = Estimates(caught.value - alarms.value, error, (-1.0, 1.0))
    gap = largest_gap([advantages])
    if gap is None:
        return {**undefined("Fewer than two groups can be compared."), "verdict": INCONCLUSIVE}
    unseen = (caught.defined | alarms.defined) & ~advantages.defined
    return {**vars(gap), "verdict": worst([gap.verdict(limit), *[INCONCLUSIVE] * unseen.sum()])}


class _Outcome:
    """Who was `guessed` to be a member. Guesses count only for the `scored` rows."""

    def __init__(self, signal: Floats, guessed: Mask, member: Mask, scored: Mask) -> None:
        self._signal, self._guessed, self._member, self._scored = signal, guessed, member, scored

    def rates(self, groups: Ints, count: int) -> tuple[Tally, Tally]:
        """Return each group's true and false positive rate."""
        sides = (self._scored & side for side in (self._member, ~self._member))
        caught, alarms = (Tally.counted(groups[s], self._guessed[s], count) for s in sides)
        return caught, alarms

    def entries(self, groups: Ints, count: int) -> list[Json]:
        ends = np.array(difference(*self.rates(groups, count), z_score()))
        ones, sides = np.ones(len(groups)), self._member.astype(np.intp)
        ranked = ranked_rows(groups, count, sides, self._signal, ones, ones)
        areas = np.reshape([group.area() for group in ranked], (-1, 2)).T
        figures = {
            "advantage": written(ends[0], ends[1], ends[2], _TOO_FEW),
            "accuracy": written(*(0.5 + ends / 2), _TOO_FEW),  # type: ignore[call-arg]
            "auc": entries(Estimates(areas[0], areas[1], (0.0, 1.0)), _TOO_FEW),
        }
        return [
            self._group(groups == group) | {name: each[group] for name, each in figures.items()}
            for group in range(count)
        ]

    def _group(self, rows: Mask) -> Json:
        member = self._member[rows]
        inside, outside = int(member.sum()), int((~member).sum())
        _, caught, alarms = _roc(self._signal[rows], member)
        found = {
            f"{rate:g}": _caught_at(rate, caught, alarms, inside, outside) for rate in FALSE_ALARMS
        }
        return {"members": inside, "non_members": outside, "true_positive_rate_at": found}


def _caught_at(rate: float, caught: Floats, alarms: Floats, inside: int, outside: int) -> Figure:
    """Read the curve at a false positive `rate`, allowing for the error on both of its axes."""
    if not inside or rate * outside < 1:
        return undefined(f"This needs {1 / rate:,.0f} rows from outside the training data.")
    least, most = Tally.plain(np.array([rate * outside]), outside).interval(z_score())
    heights = np.interp([rate, least[0], most[0]], alarms, caught)
    low, high = Tally.plain(heights * inside, inside).interval(z_score())
    return {"value": float(heights[0]), "low": float(low[1]), "high": float(high[2])}
