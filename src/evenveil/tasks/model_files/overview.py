"""What can be said of any fitted estimator. It reads only the estimator, so it is free."""

from typing import Any

from evenveil._base import InputError, Json, Result
from evenveil.catalogue import METHODS, method_of
from evenveil.composition.guarantees import UNFITTED, guarantee_of
from evenveil.estimator.wrapped import reads_groups
from evenveil.metrics.gaps import INCONCLUSIVE, NOTIONS
from evenveil.metrics.summary import summarise
from evenveil.mitigation.postprocessing.thresholds import Ruled
from evenveil.privacy.guarantee import NoGuarantee, guarantee_json
from evenveil.scorecard.state import ScorecardState
from evenveil.store.stateful import NEVER_STORED, settings_of
from evenveil.tasks.audit import FORMAT
from evenveil.tasks.model_files.adapter import all_steps, labels_of, notion_of
from evenveil.tasks.model_files.describe import describe
from evenveil.thresholds.frontier import differs_by_group


def overview(estimator: Any, method: str | None = None) -> Result:
    """Return the guarantee, the settings and the notes, and any fairness figures that it keeps."""
    if isinstance(state := getattr(estimator, "_state", None), ScorecardState):
        return describe(state.model)
    promise, steps = guarantee_of(estimator), all_steps(estimator) or [estimator]
    if isinstance(promise, NoGuarantee) and promise.reason == UNFITTED:
        raise InputError(f"This {promise.step} is not fitted, so there is nothing to inspect.")
    entries = [m for m in METHODS if m.name == method] or list(filter(None, map(method_of, steps)))
    states = [getattr(step, "_state", None) for step in steps]
    inputs = [found for state in states if (found := getattr(state, "inputs", None))]
    labels = labels_of(steps[-1]) if hasattr(steps[-1], "classes_") else []
    notion = notion_of(estimator)
    result = {
        "format": FORMAT,
        "kind": "estimator",
        **guarantee_json(promise),
        "method": entries[0].to_dict() if entries else None,
        "steps": [{"class": type(step).__name__, "settings": _settings(step)} for step in steps],
        "target": inputs[-1].target if inputs else None,
        "labels": labels,
        "positive": labels[1] if len(labels) == 2 else None,
        "features": list(inputs[0].features) if inputs else [],
        "sensitive": list(inputs[0].sensitive) if inputs else [],
        "fairness": notion,
        "group_blind": not reads_groups(estimator),
        "verdict": INCONCLUSIVE,
        "notes": list(dict.fromkeys(note for state in states for note in _notes(state))),
    }
    if isinstance(last := states[-1], Ruled) and last.counts is not None:
        judged = [notion] if notion else list(NOTIONS)
        result |= summarise(last.counts, last.approval, steps[-1].max_gap, judged)
        result["cutoffs_differ"] = differs_by_group(last.counts, last.approval)
    return result


def _notes(state: Any) -> list[str]:
    """Gather a state's notes, and those of the model that it wraps."""
    if state is None:
        return []
    inner = getattr(state, "model", None)
    return [*getattr(state, "notes", ()), *_notes(getattr(inner, "_state", inner))]


def _settings(step: Any) -> Json:
    names = [name for name in settings_of(type(step)) if name not in NEVER_STORED]
    values = {name: getattr(step, name, None) for name in names}
    return {name: _shown(value) for name, value in values.items() if value is not None}


def _shown(value: Any) -> str:
    """A wrapped estimator is only named: its own settings may hold a schema or a path."""
    return type(value).__name__ if hasattr(value, "fit") else str(value)
