"""The server's plan: from the sites' sums to an ordinary model.

It takes the steps of `evenveil.scorecard.training`, but holds no row. All of it is post-processing
of what the sites let out, so their own budgets carry the guarantee.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenveil._base.errors import InputError, listing, near_match
from evenveil._base.types import Floats, Progress, silent
from evenveil.federated.agreement import SCORECARD, Agreement
from evenveil.federated.protocol.server import Server
from evenveil.federated.threat_model import NOT_PRIVATE, trust
from evenveil.federated.training import queries as q
from evenveil.federated.training.learners import LEARNERS, Course
from evenveil.federated.training.rows import LOTTERY
from evenveil.federated.training.site_handler import search_of
from evenveil.metrics.counts import POSITIVE, Counts
from evenveil.metrics.scope import Scope
from evenveil.metrics.sites import SiteCounts, labelled
from evenveil.privacy.accountant.base import Noisy
from evenveil.privacy.discovery import columns
from evenveil.privacy.discovery.census import (
    CENSUS,
    CODES,
    Census,
    census_from,
    share_beside_a_model,
)
from evenveil.privacy.discovery.domains import OUTLINE, outline_of
from evenveil.privacy.discovery.features import note_unused
from evenveil.privacy.discovery.identifiers import without_identifiers
from evenveil.privacy.distributed.shared_noise import PooledBudget
from evenveil.privacy.distributed.site_discovery import Findings, merged_notation
from evenveil.scorecard import calibration, training
from evenveil.scorecard.card import Scorecard
from evenveil.scorecard.learning.bands import in_bands
from evenveil.scorecard.learning.lagrangian import PricedLoss
from evenveil.scorecard.learning.learner import (
    add_points,
    blank_card,
    intervals_affordable,
    weigh_blocks,
)
from evenveil.scorecard.learning.leverage import leverage
from evenveil.scorecard.model import FairModel
from evenveil.scorecard.state import Saved
from evenveil.store.interface import Inputs, label_type_of
from evenveil.tables.bins import Bins
from evenveil.tables.groups import Attribute
from evenveil.thresholds import drift
from evenveil.thresholds.population import group_notes, scope_of

_BY_SITE = 0.06  # also what is left to repeat the last sum with
_NO_ROWS = np.zeros(0, dtype=np.int64)


class Job:
    """One run over the `features` that the roll call found. No site has started yet."""

    def __init__(
        self,
        server: Server,
        agreement: Agreement,
        features: tuple[str, ...],
        progress: Progress = silent,
    ) -> None:
        self._server, self._agreement, self._features = server, agreement, features
        self._progress, self._note = progress, server.notes.append
        self._search = search_of(agreement, features)
        if unknown := [name for name in agreement.drop if name not in server.dropped]:
            hint = near_match(unknown[0], features)
            raise InputError(f"No site has a column {listing(unknown)} to drop.{hint}")
        if agreement.rows_per_site is not None and self._search.cost[1]:
            unknown = [*self._search.open_outline, *(c.name for c in self._search.open_features)]
            raise InputError(
                "To hide a whole site, none can name its own values. A public schema must give "
                f"the range or the categories of {listing(unknown)}."
            )

    def run(self, budget: PooledBudget) -> Saved:
        agreed, goal = self._agreement, self._agreement.goal
        self._budget = self._server.budget = budget
        self._progress("Look at the columns", 0.0)
        self._server.start(self._features)
        findings = self._discover()
        names, named = self._outline(findings)
        self._server.settle(q.Setting(named))
        noisy = self._count(OUTLINE, 0.01, q.CountGroups(), [_cells(named)])
        sizes = noisy.arrays[0].reshape(-1, 2)
        rule_share, bins = training.plan_rule(budget, goal, named, sizes)
        if not agreed.has_rule:
            rule_share, bins = 0.03, 6
        rows = max(float(sizes.sum()), noisy.sigma, 1.0)
        positive_share = float(np.clip(sizes[:, POSITIVE].sum() / rows, 0.01, 0.99))

        census = self._census(named, rows)
        attributes, later = census.attributes, _BY_SITE + drift.SHARE * agreed.has_rule
        reserved = rule_share + training.CALIBRATION_SHARE + later
        sketches = self._sketch(findings, rows)
        card, levers, keep_zero = self._learn(attributes, sketches, rows, positive_share, reserved)
        self._progress("Solve the decision rule", 0.0)
        card, levers, edges = self._calibrate(card, levers, keep_zero, bins)
        scores = q.CountScores(_points(card), edges, True, _points(levers))
        share = max(budget.left - later, budget.left / 2)
        noisy = self._count(training.RULE, share, scores, [_cells(attributes) * (len(edges) + 1)])
        counts = labelled(attributes, noisy.arrays[0], noisy.sigma)
        aim = goal if agreed.has_rule else replace(goal, fairness=None)
        approval = training.solve_rule(counts, edges, aim)
        rule = q.CountDecisions(replace(scores, leverage=None), approval)
        counts = self._check_draws(replace(counts, scope=self._scope(census)), rule)
        sites = self._by_site(rule)
        if not agreed.has_rule:
            self._note(f"{agreed.method} only aims at a narrower gap. Go by the verdict.")

        protected = (*self._features, agreed.target, *agreed.sensitive)
        stated = budget.stated(protected, *trust(agreed.roster, self._server.opener))
        model = FairModel(
            features=self._features,
            target=agreed.target,
            labels=names,
            layout=training.layout_of(
                agreed.schema, agreed.schema.notation.otherwise(merged_notation(findings))
            ),
            goal=goal,
            scorecard=card,
            edges=edges,
            approval=approval,
            lottery=LOTTERY,
            counts=counts,
            guarantee=NOT_PRIVATE if agreed.epsilon is None else stated,
            notes=tuple(dict.fromkeys(self._server.notes)),
            sites=sites,
        )
        terms = agreed.terms()
        inputs = Inputs(self._features, True, self._features, agreed.sensitive, agreed.target)
        settings = (terms.epsilon, terms.delta, agreed.rows_per_person)
        return Saved(model, *settings, inputs, label_type_of(names))

    def _count(self, name: str, share: float, query: object, sizes: Sequence[int]) -> Noisy:
        summed = self._server.total(name, self._budget.SHARED_COUNTS, share, query, sum(sizes))
        arrays = np.split(summed.values, np.cumsum(sizes)[:-1])
        return Noisy(arrays, self._budget.deviation(summed.share, len(sizes)))

    def _census(self, named: tuple[Attribute, ...], rows: float) -> Census:
        def look(share: float) -> Noisy:
            return self._count(CENSUS, share, q.CountOutside(), [len(CODES)] * len(named))

        census = census_from(look, self._budget, named, rows, share_beside_a_model(rows))
        self._server.notes.extend(group_notes(census.attributes))
        return census

    def _scope(self, census: Census) -> Scope:
        agreed = self._agreement
        scope = scope_of(agreed.rows_per_person, agreed.person is not None, census)
        lost = len(agreed.roster.names) - len(self._server.present)
        gone = f"The rows of {lost} of the sites are in no figure, since those sites were lost."
        return scope.doubting(gone if lost else None)

    def _check_draws(self, counts: Counts, rule: q.CountDecisions) -> Counts:
        draws = drift.Draws(rule.approval)
        if not draws.could_drift(counts):
            return counts
        found = self._count(drift.STEP, drift.SHARE, q.CountDraws(rule), [draws.size])
        return draws.checked(counts, found)

    def _discover(self) -> list[Findings]:
        share, naming = self._search.cost
        if not share or self._agreement.rows_per_site is not None:
            return []
        asking = ("Name each site's common values", self._budget.LOCAL_COUNTS, share, q.Discover())
        found = self._server.each(*asking, Findings, self._search.fits, naming)
        return list(found.values())

    def _outline(
        self, findings: Sequence[Findings]
    ) -> tuple[tuple[str, str], tuple[Attribute, ...]]:
        agreed, found = self._agreement, self._search.merged_outline(findings)
        (values,), attributes = outline_of([agreed.target], agreed.sensitive, agreed.schema, found)
        roles = training.Roles(self._features, agreed.target, agreed.positive, agreed.sensitive)
        return training.label_names(values, roles, agreed.goal, self._note), tuple(attributes)

    def _sketch(self, findings: Sequence[Findings], rows: float) -> list[columns.Sketch]:
        def count(share: float, bins: dict[int, Bins]) -> Noisy:
            wanted = tuple(bins.values())
            return self._count(columns.STEP, share, q.CountBins(wanted), list(map(len, wanted)))

        budget = self._budget
        found = columns.refine(budget, self._search.merged_sketches(findings, rows), rows, 1, count)
        note_unused(self._search.columns, found, self._note)
        if self._agreement.person is None:
            found = self._without_identifiers(found)
        intervals = intervals_affordable(rows / budget.sigma(budget.left))
        return [sketch.finer(min(intervals, 64)) for sketch in found if sketch is not None]

    def _without_identifiers(
        self, sketches: Sequence[columns.Sketch | None]
    ) -> list[columns.Sketch | None]:
        def count(share: float, places: list[int]) -> Noisy:
            asked = q.CountValues(tuple(self._features[place] for place in places))
            return self._count(columns.STEP, share, asked, [1] * len(places))

        if self._agreement.rows_per_site is not None:  # a schema has listed every category
            return list(sketches)
        sites = len(self._server.present)
        return without_identifiers(sketches, count, self._search.columns, self._note, sites)

    def _learn(
        self,
        attributes: tuple[Attribute, ...],
        sketches: Sequence[columns.Sketch],
        rows: float,
        positive_share: float,
        reserved: float,
    ) -> tuple[Scorecard, Scorecard, bool]:
        """Return the scorecard, its leverage, and whether fairness had a say in its zero."""
        agreed, budget = self._agreement, self._budget
        card, blocks = blank_card(sketches, positive_share, rows / budget.sigma(budget.left))
        blocks = weigh_blocks(blocks, [1.0] * len(blocks))
        setting = q.Setting(attributes, card.columns, tuple(block.basis for block in blocks))
        self._server.settle(setting)
        design = setting.design([_NO_ROWS] * len(blocks), 0)
        loss = training.loss_for(budget, agreed.goal, attributes, _NO_ROWS, _NO_ROWS)
        known = (setting, design, loss, card.base, rows, positive_share * (1 - positive_share))
        course = Course(self._server, budget, agreed, *known, reserved, self._progress)
        weights = LEARNERS[agreed.method](course)
        keep_zero = agreed.method != SCORECARD or isinstance(loss, PricedLoss)
        card = add_points(card, blocks, design.tables(weights))
        levers = leverage(card, blocks, [sum(course.path)] * len(blocks), rows)
        return in_bands(card), Scorecard(card.columns, 0.0, levers), keep_zero

    def _calibrate(
        self, card: Scorecard, levers: Scorecard, keep_zero: bool, bins: int
    ) -> tuple[Scorecard, Scorecard, Floats]:
        bounds = calibration.score_bounds(card.base, card.spread)
        query = q.CountScores(_points(card), bounds[1:-1], False, _points(levers))
        share = min(training.CALIBRATION_SHARE, self._budget.left / 4)
        noisy = self._count(calibration.STEP, share, query, [2 * (len(bounds) - 1)])
        profile = calibration.fit_profile(bounds, noisy)
        if keep_zero:
            profile = replace(profile, shift=0.0, bounds=profile.bounds - profile.shift)
        card = card.rescaled(profile.slope, profile.shift)
        return card, levers.rescaled(profile.slope, 0.0), profile.edges(bins)

    def _by_site(self, query: q.CountDecisions) -> SiteCounts | None:
        budget, shape = self._budget, (len(query.approval), 2, 2)
        if not self._agreement.has_site_figures:
            return None

        def fits(decided: q.Decided) -> bool:
            counts = decided.counts
            return counts.shape == (math.prod(shape),) and bool(np.abs(counts).max() < 1e12)

        share = budget.left * (1 - 1e-9)
        asking = ("Count each site's decisions", budget.LOCAL_COUNTS, share, query)
        found = self._server.each(*asking, q.Decided, fits)
        names = tuple(self._server.roster.names[place] for place in found)
        values = np.stack([decided.counts.reshape(shape) for decided in found.values()])
        return SiteCounts(names, values, budget.local_deviation(share))


def _cells(attributes: Sequence[Attribute]) -> int:
    """There is one for each slot and label."""
    return 2 * math.prod(attribute.slots for attribute in attributes)


def _points(card: Scorecard) -> q.Points:
    return q.Points(card.base, tuple(term.points[term.axes[0].levels] for term in card.terms))
