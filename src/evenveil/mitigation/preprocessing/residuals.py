"""Keep of the features only what the group does not explain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from evenveil._base import Floats, InputError, Ints, check_number, settings, warn
from evenveil.estimator.wrapped import chances_of
from evenveil.metrics.causal import ordered_effects
from evenveil.mitigation.core.base import Transformer, Wrapper
from evenveil.mitigation.core.batch import Batch
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.features import Features, exact_features
from evenveil.mitigation.core.state import MitigationState, Wrapped
from evenveil.tables.notation import Notation
from evenveil.tables.table import Header, Table


def _slopes(causes: Floats, effects: Floats) -> Floats:
    """Both are centred."""
    return np.asarray(np.linalg.lstsq(causes.T @ causes, causes.T @ effects, rcond=1e-10)[0])


def _fit_sensitive(context: MitigationContext, few: int) -> tuple[Features, Floats]:
    if not context.inputs.sensitive:
        return Features.unscaled([], Notation()), np.zeros((context.size, 0))
    return exact_features(context.sensitive, context.inputs.sensitive, Notation(), few)


def _sensitive(batch: Batch, encoding: Features) -> Floats:
    if batch.groups is None:
        if encoding.width:
            warn("No sensitive_features were given, so the features still depend on the group.")
        return np.zeros((len(batch), encoding.width))
    return encoding.standard(Table.of(batch.groups.get_columns()), encoding.notation)


@dataclass(frozen=True)
class Decorrelated(MitigationState):
    """The standardised features lose the standardised `sensitive` columns times `slopes`."""

    sensitive: Features
    slopes: Floats

    def is_valid(self) -> bool:
        return self.slopes.shape == (self.sensitive.width, self.width)


@settings
class CorrelationRemover(Transformer):
    """Take from each feature its least-squares fit on the sensitive columns, times `strength`.

    Sensitive columns may be measurements, such as age. `transform` needs them too. It returns
    numbers in their own units, and a column for each category.
    """

    strength: float = 1.0
    _state: Decorrelated = field(init=False)
    _groups: ClassVar[str] = "raw"

    def _check(self) -> None:
        check_number("strength", self.strength, 0.0, 1.0)

    def _learn(self, context: MitigationContext) -> Decorrelated:
        sensitive, causes = _fit_sensitive(context, 12)
        slopes = self.strength * _slopes(causes, context.matrix)
        return Decorrelated(sensitive=sensitive, slopes=slopes, **context.done())

    def _transform(self, batch: Batch) -> Floats:
        state = self._state
        assert state.features is not None
        left = batch.matrix - _sensitive(batch, state.sensitive) @ state.slopes
        return left * state.features.scale + state.features.centre

    def _names(self) -> Sequence[str]:
        return self._state.features.names if self._state.features else ()


@dataclass(frozen=True)
class Abduced(Wrapped):
    """The model reads the `kept` features, less the features and `sensitive` times `slopes`."""

    sensitive: Features
    kept: Ints
    slopes: Floats

    def is_valid(self) -> bool:
        shape = (self.width + self.sensitive.width, len(self.kept))
        inside = bool(np.all((self.kept >= 0) & (self.kept < self.width)))
        return self.kept.ndim == 1 and inside and self.slopes.shape == shape


@settings
class CounterfactualClassifier(Wrapper):
    """Decide from what would have been the same, had the row's group been another (Kusner,
    Loftus, Russell and Silva 2017).

    `causes` maps a column to the columns that cause it, sensitive ones among them. By default, the
    groups cause every feature. `estimator` is fitted on the encoded columns that do not descend
    from a group, and on what is left of each numeric descendant after a linear fit on its causes.
    Descendants that hold categories are left out. The result is as fair as the graph is right.
    """

    causes: Mapping[str, Sequence[str]] | None = None
    _state: Abduced = field(init=False)
    _groups: ClassVar[str] = "raw"
    _encodes: ClassVar[bool] = True
    _reads_groups: ClassVar[bool] = True

    def _check(self) -> None:
        if not isinstance(self.causes, Mapping | None):
            raise InputError("causes must map each column to the columns that cause it.")

    def _learn(self, context: MitigationContext) -> Abduced:
        (sensitive, groups), features = _fit_sensitive(context, 12), context.describe()
        whole, effects = np.hstack([context.matrix, groups]), self._effects(context)
        spans: dict[str, Any] = dict(features.spans)
        spans |= {name: np.add(span, features.width) for name, span in sensitive.spans.items()}
        kept, slopes = list[int](), np.zeros((whole.shape[1], features.width))
        for column in features.columns:
            name = column.bins.name
            if name not in effects:
                kept += spans[name]
            elif column.numeric:
                kept.append(entry := spans[name][0])
                parents = [place for cause in effects[name] for place in spans.get(cause, ())]
                slopes[parents, entry] = _slopes(whole[:, parents], whole[:, entry])
        if not kept:
            raise InputError("Every feature is a category that descends from a group. Give causes.")
        places, slopes = np.array(kept), slopes[:, kept]
        model = context.fit(self._template(context), feed=whole[:, places] - whole @ slopes)
        return Abduced(sensitive=sensitive, kept=places, slopes=slopes, **context.wrapping(model))

    def _effects(self, context: MitigationContext) -> dict[str, list[str]]:
        features, roots = context.inputs.features, context.inputs.sensitive
        if self.causes is None or not roots:
            return {name: list(roots) for name in features if roots}
        root = "any sensitive column"
        graph = {**self.causes, **{name: [root] for name in roots}}
        effects = ordered_effects(graph, root, Header([*features, *roots, root], "X"))
        if not set(effects) & set(features):
            raise InputError("In causes, no feature descends from a sensitive column.")
        return effects

    def _scores(self, batch: Batch) -> Floats:
        state = self._state
        whole = np.hstack([batch.matrix, _sensitive(batch, state.sensitive)])
        return chances_of(state.model, whole[:, state.kept] - whole @ state.slopes, state.labels)
