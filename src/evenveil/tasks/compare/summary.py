"""From the trials to a frontier and a recommendation."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from evenveil._base import InputError, Json
from evenveil.catalogue.method import Protects
from evenveil.metrics.gaps import INCONCLUSIVE, NOTIONS, Gap, Ratio
from evenveil.metrics.summary import SYNTHETIC, all_alike
from evenveil.metrics.verdicts import object_to, with_verdict
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.tasks.audit import FORMAT
from evenveil.tasks.compare.grid import UNMITIGATED, Grid
from evenveil.tasks.train.method import MethodConfig

TEST_SHARE = 0.3
WORTH = 0.005
"""The accuracy that a smaller ε is worth."""

_PARTLY = "Its ε covers the sensitive column only, and not who took part or their other columns."

EXACT = NoGuarantee(
    "compare",
    "These figures are exact, and come from many fits on the same rows. A setting that is chosen "
    "by them depends on those rows too, which no later ε covers.",
    "Keep them with the data, or compare on public or synthetic rows like yours.",
)


_UNCHECKED = "The checkpoint holds too little for a pass at this gap. Delete it to fit again."


def conclude(
    configs: Sequence[MethodConfig],
    trials: Sequence[Sequence[Json]],
    grid: Grid,
    objections: Sequence[str] = (),
    synthetic: bool = False,
) -> Json:
    """Sum up the trials of each recipe. The `objections` to a pass hold for all of them."""
    points, failures = [], []
    for config, own in zip(configs, trials, strict=True):
        epsilon = config.privacy.epsilon if config.privacy else None
        setting = {"method": config.method.name, "epsilon": epsilon, "max_gap": config.max_gap}
        errors = [trial["error"] for trial in own if "error" in trial]
        if not errors and any(None in (trial["accuracy"], trial[grid.notion]) for trial in own):
            errors = ["The test rows do not hold two groups whose rates can be compared."]
        if errors:
            failures.append({**setting, "reason": errors[0]})
        else:
            points.append({**setting, **_figures(own, grid, objections)})
            if synthetic:
                points[-1]["gap"] |= {"verdict": INCONCLUSIVE, "objections": [SYNTHETIC]}
            if config.method.protects is Protects.SENSITIVE:
                points[-1] |= {"sensitive_only": True, "notes": [_PARTLY, *points[-1]["notes"]]}
    if not points:
        raise InputError(f"No setting could be measured. {failures[0]['reason']}")
    for point in points:
        point["frontier"] = not any(_beats(other, point) for other in points)
    majority = _mean([trial.get("majority") for own in trials for trial in own]) or 0.0
    return {
        "format": FORMAT,
        "kind": "compare",
        **guarantee_json(EXACT),
        "fairness": grid.notion,
        "accepted_gap": grid.accepted,
        "min_ratio": grid.min_ratio,
        "repeats": grid.repeats,
        "test_share": TEST_SHARE,
        "majority_accuracy": majority,
        "points": points,
        "failures": failures,
        "recommendation": recommend(points, grid.accepted, majority, grid.min_ratio),
    }


def interval(values: Sequence[float], least: float = 0.0) -> Json:
    """Return the mean and its 95% interval, widened because the splits overlap (Nadeau and Bengio
    2003)."""
    variance = np.var(values, ddof=1) * (1 / len(values) + TEST_SHARE / (1 - TEST_SHARE))
    mean, reach = float(np.mean(values)), float(stdtrit(len(values) - 1, 0.975) * variance**0.5)
    return {"value": mean, "low": max(mean - reach, least), "high": min(mean + reach, 1.0)}


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _judged(trials: Sequence[Json], grid: Grid, objections: Sequence[str]) -> Json:
    """Chance widens the largest gap of every split, so each one's own lower end counts too."""
    gap, kept = interval([trial[grid.notion] for trial in trials]), _evidence(trials)
    if kept:
        gap["low"] = min(gap["low"], float(np.mean([each["least_gap"] for each in kept])))
    judged = with_verdict(Gap(**gap).figure, Gap(**gap).verdict(grid.accepted))
    if kept and grid.min_ratio is not None:
        value, most = (float(np.mean([e[key] for e in kept])) for key in ("ratio", "most_ratio"))
        verdict = Ratio(value, 0.0, most).verdict(grid.min_ratio)
        said = f"One group is selected {value:.2f} times as often as another, under four fifths."
        object_to(judged, verdict, said)
    selected = _mean([trial["selection_rate"] for trial in trials]) or 0.0
    found = [all_alike(max(selected, 1 - selected), grid.accepted), *objections]
    found += [objection for each in kept for objection in each["objections"]]
    checked = len(kept) == len(trials) and all(e["judged_at"] <= grid.accepted for e in kept)
    object_to(judged, INCONCLUSIVE, next(filter(None, found), None if checked else _UNCHECKED))
    judged.pop("rows_needed", None)
    return dict(judged)


def _evidence(trials: Sequence[Json]) -> list[Json]:
    return [trial["evidence"] for trial in trials if "evidence" in trial]


def _figures(trials: Sequence[Json], grid: Grid, objections: Sequence[str]) -> Json:
    return {
        "accuracy": interval([trial["accuracy"] for trial in trials]),
        "gap": _judged(trials, grid, objections),
        "ratio": _mean([each["ratio"] for each in _evidence(trials)]),
        "gaps": {name: _mean([trial[name] for trial in trials]) for name in NOTIONS},
        "selection_rate": _mean([trial["selection_rate"] for trial in trials]),
        "seconds": _mean([trial["seconds"] for trial in trials]),
        "notes": list(dict.fromkeys(note for trial in trials for note in trial["notes"]))[:1],
    }


def _costs(point: Json) -> tuple[float, float, float]:
    # An ε for one column ranks behind any ε for whole rows.
    epsilon = (point["epsilon"] or math.inf) * (1e15 if point.get("sensitive_only") else 1)
    return epsilon, point["gap"]["value"], -point["accuracy"]["value"]


def _beats(first: Json, second: Json) -> bool:
    ours, theirs = _costs(first), _costs(second)
    return ours != theirs and all(a <= b for a, b in zip(ours, theirs, strict=True))


def recommend(
    points: Sequence[Json], accepted: float, majority: float, min_ratio: float | None = None
) -> Json | None:
    """Return the most private setting that is fair, useful, and nearly as accurate as any.

    Useful means clearly better than giving everyone the same decision. A setting with no privacy
    is considered only if no private one is fair and useful.
    """
    tried = [point for point in points if point["method"] != UNMITIGATED.name]
    fit = [p for p in tried if p["gap"]["value"] <= accepted and p["accuracy"]["low"] > majority]
    if min_ratio is not None:
        fit = [point for point in fit if point["ratio"] is None or point["ratio"] >= min_ratio]
    fit = [point for point in fit if point["epsilon"] is not None] or fit
    fit = [point for point in fit if not point.get("sensitive_only")] or fit
    if not fit:
        return None
    best = max(point["accuracy"]["value"] for point in fit)
    close = [point for point in fit if point["accuracy"]["value"] >= best - WORTH]
    return min(close, key=lambda point: _costs(point)[::2])
