"""Reject option classification."""

import numpy as np

from evenveil._base import Floats, Mask, settings
from evenveil.metrics.counts import NEGATIVE, POSITIVE, Counts
from evenveil.metrics.gaps import NOTIONS
from evenveil.mitigation.core.base import GIVE_EPSILON, MayBePrivate
from evenveil.mitigation.core.context import MitigationContext
from evenveil.mitigation.core.parity import aim
from evenveil.mitigation.postprocessing.scored import Tabulated, tabulate
from evenveil.mitigation.postprocessing.thresholds import RuleClassifier, Ruled

_PARTS = 16


@settings
class RejectOption(RuleClassifier, MayBePrivate):
    """Decide the doubtful rows in favour of the worse-off groups (Kamiran, Karim and Zhang 2012).

    Inside a band of scores, groups whose rate is below the average get the positive decision and
    the others do not. The band is the most accurate one that keeps the gap within `max_gap`. No
    decision is randomised. The other settings are those of `FairThresholds`.

    Privacy argument. With an `epsilon`, the band is read from the noisy histograms of
    `FairThresholds`, in each of which a row counts once. The wrapped model's ε is added.
    """

    def _learn(self, context: MitigationContext) -> Ruled:
        scored = self._score(context)
        table = tabulate(context, scored, 400, 0.5)
        edges, estimate = _refined(table) if context.budget else (table.edges, table.estimate)
        plain = int(np.sum(edges <= 0.5)) + 1
        cuts = np.full(len(estimate), plain)
        sizes = table.counts.values[context.known].sum(axis=(1, 2))
        doubts = np.sqrt(table.counts.variance[context.known].sum(axis=(1, 2)))
        groups = context.known[sizes > 4 * doubts]
        if self._notion is not None and len(groups) > 1:
            low, high, deprived = _band(estimate[groups], plain, self._notion, aim(self.max_gap))
            cuts[:] = min(max(plain, low), high)
            cuts[groups] = np.where(deprived, low, high)
        approval = (np.arange(len(edges) + 1) >= cuts[:, None]).astype(np.float64)
        counts: Counts | None = None
        if context.budget is None:
            counts = table.counts
            self._review(context, counts, approval)
        fields = context.wrapping(scored.model, GIVE_EPSILON)
        return Ruled(edges=edges, approval=approval, counts=counts, **fields)


def _refined(table: Tabulated) -> tuple[Floats, Floats]:
    """Split each of the few noisy bins evenly, so that a cut can fall inside one."""
    bounds = np.concatenate([[0.0], table.edges, [1.0]])
    marks = np.arange(1, (len(bounds) - 1) * _PARTS) / _PARTS
    edges = np.interp(marks, np.arange(len(bounds)), bounds)
    return edges, np.repeat(table.estimate / _PARTS, _PARTS, axis=-1)


def _band(table: Floats, plain: int, notion: str, max_gap: float) -> tuple[int, int, Mask]:
    """Return the first bin approved for the deprived groups and for the others, and who is."""
    above = np.pad(table[..., ::-1].cumsum(axis=-1)[..., ::-1], [(0, 0), (0, 0), (0, 1)])
    gains = (above[:, POSITIVE] - above[:, NEGATIVE]) / table.sum()
    hits = [above[:, [k for k in rate.labels if k <= POSITIVE]].sum(1) for rate in NOTIONS[notion]]
    deprived = hits[0][:, plain] * hits[0][:, 0].sum() < hits[0][:, plain].sum() * hits[0][:, 0]
    gaps = np.zeros((above.shape[-1],) * 2)
    for approved in hits:
        defined = approved[:, 0] > 0
        rates = approved / np.where(defined, approved[:, 0], 1)[:, None]
        first, second = rates[deprived & defined], rates[~deprived & defined]
        most = np.maximum.outer(first.max(axis=0, initial=0), second.max(axis=0, initial=0))
        least = np.minimum.outer(first.min(axis=0, initial=1), second.min(axis=0, initial=1))
        gaps = np.maximum(gaps, most - least)
    merit = np.add.outer(gains[deprived].sum(axis=0), gains[~deprived].sum(axis=0))
    merit -= np.maximum(gaps - max_gap, 0)
    merit[np.tril_indices(len(merit), -1)] = -np.inf
    low, high = np.unravel_index(np.argmax(merit), merit.shape)
    return int(low), int(high), deprived
