"""What to audit, checked before any row is read."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from evenveil._base import Floats, InputError, Ints, Json, listing
from evenveil.metrics.custom import Metric
from evenveil.metrics.disparities import COUNTED_NOTIONS
from evenveil.metrics.gaps import NOTIONS, check_max_gap, notion_named
from evenveil.metrics.individual import check_constant
from evenveil.metrics.scores import SCORE_NOTIONS
from evenveil.metrics.summary import UNLABELLED_NOTIONS
from evenveil.scorecard.model import FairScorecard
from evenveil.scorecard.outcomes.models import AmountScorecard, OutcomeModel
from evenveil.scorecard.trained import TrainedModel
from evenveil.tables.bands import Bands
from evenveil.tables.cells import keys_of
from evenveil.tables.labels import check_positive, positive_among
from evenveil.tables.shaping import Weighting
from evenveil.tables.table import Header, Table, fold_name
from evenveil.tasks.audit.decider import Decider, ScorecardDecider
from evenveil.thresholds.goal import EQUAL_MEANS

CONDITIONAL = "conditional_parity"
DECISIONS = "the model's decisions"
MAX_THRESHOLDS, MAX_FEATURES = 20, 200
T = TypeVar("T")


@dataclass(frozen=True)
class Extras:
    """The parts of an audit that hold all the rows in memory.

    `features` are the columns to diagnose, `similar` those by which people are alike, and
    `causes` maps columns to their direct causes.
    """

    features: tuple[str, ...] = ()
    training: Table | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    local_law_144: bool = False
    similar: tuple[str, ...] = ()
    distance: str = "euclidean"
    lipschitz: float = 1.0
    locations: tuple[str, ...] = ()
    region: str | None = None
    causes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    flip: bool = False

    def __post_init__(self) -> None:
        check_constant(self.lipschitz)
        if len(self.features) > MAX_FEATURES:
            raise InputError(
                f"There are {len(self.features):,} columns to diagnose; the limit is "
                f"{MAX_FEATURES}. Drop some."
            )

    @property
    def columns(self) -> list[str]:
        caused = [name for effect, causes in self.causes.items() for name in (effect, *causes)]
        region = [self.region] if self.region else []
        return [*self.features, *self.similar, *self.locations, *region, *caused]

    @property
    def exact_only(self) -> dict[str, object]:
        """What was asked for, among the parts that have no private form."""
        parts = {
            "Train-test shift": self.training is not None,
            "A metric of your own": self.metrics,
            "Local Law 144": self.local_law_144,
            "Individual fairness": self.similar,
            "Spatial fairness": self.locations or self.region,
            "Counterfactual fairness": self.causes or self.flip,
        }
        return {name: asked for name, asked in parts.items() if asked}

    def __bool__(self) -> bool:
        return bool(self.features or self.exact_only)


@dataclass(frozen=True)
class AuditConfig:
    """A `column` of decisions, of scores with a `threshold` or of amounts; or else a `model`.

    `fairness` names the notion that the overall verdict is about. Without it, that is the notion
    that the model enforces, or else the three main ones. `references` names a group of some
    columns, and `shares` gives their groups' expected shares. In an exact audit, `person` says
    whose row each is; a private one has that in its privacy settings. A `predictor` is a model of
    classes or amounts, whose decisions are audited as if they stood in `column`.
    """

    sensitive: tuple[str, ...]
    target: str | None = None
    positive: str | None = None
    column: str | None = None
    threshold: float | Sequence[float] | None = None
    model: FairScorecard | Decider | None = None
    ids: str | None = None
    max_gap: float | None = None
    fairness: str | None = None
    regression: bool = False
    weight: str | None = None
    controls: tuple[str, ...] = ()
    bands: Mapping[str, Bands] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    extras: Extras = field(default_factory=Extras)
    person: str | None = None
    low_is_positive: bool = False
    max_weight: float | None = None
    predictor: OutcomeModel | None = None

    def __post_init__(self) -> None:
        check_max_gap(self.max_gap)
        check_positive(self.positive)
        if not self.sensitive:
            raise InputError("An audit needs at least one sensitive column.")
        if len(set(map(fold_name, self.grouped))) < len(self.grouped):
            raise InputError("A sensitive or control column is named twice.")
        if self.decider is not None:
            positive_among(self.decider.labels, self.positive_label, DECISIONS)
        if self.threshold is not None and not 0 < len(self.thresholds) <= MAX_THRESHOLDS:
            raise InputError(f"Give from 1 to {MAX_THRESHOLDS} thresholds.")
        for shares in self.shares.values():
            _check_shares(shares)
        for wrong, message in self._conflicts():
            if wrong:
                raise InputError(message)

    def _conflicts(self) -> Iterable[tuple[object, str]]:
        notion, extras, labelled = self.judged[0], self.extras, self.target is not None
        yield (
            not labelled and notion not in UNLABELLED_NOTIONS,
            f"Judging {notion} needs the true labels.",
        )
        yield self.low_is_positive and self.threshold is None, "A low score needs a threshold."
        yield notion in SCORE_NOTIONS and not self.scored, f"Judging {notion} needs scores."
        yield notion == CONDITIONAL and not self.controls, f"{notion} needs a control column."
        others = (self.threshold, self.model, self.positive, extras.region)
        yield (
            self.regression
            and (
                others.count(None) < 4 or self.controls or self.references or extras.local_law_144
            ),
            "Amounts have no threshold, positive label, controls, reference or selection rate.",
        )
        yield (
            self.regression and notion != "demographic_parity",
            "Amounts can be judged on demographic parity only.",
        )
        yield (
            extras.local_law_144 and self.weight,
            "Local Law 144 counts people, so it cannot go with weights.",
        )
        yield (
            (extras.causes or extras.flip) and self.model is None,
            "A counterfactual asks the model again, so it needs --model.",
        )
        yield (
            extras.region and not (labelled and self.scored),
            "Calibration by region needs scores and the true labels.",
        )

    def check_private(self) -> None:
        """Refuse what no noisy count can answer."""
        Weighting.of(self.weight, self.max_weight)
        parts = {"Regression": self.regression, **self.extras.exact_only}
        for name, asked in parts.items():
            if asked:
                raise InputError(
                    f"{name} needs exact rows, so it cannot be part of a private audit. "
                    "Leave it out, or audit without an epsilon."
                )

    def within(self, header: Header) -> "AuditConfig":
        """Name the grouped columns as `header` does."""

        def keyed(settings: Mapping[str, T], among: Sequence[str], what: str) -> dict[str, T]:
            known = {fold_name(name): header.find(name) for name in among}
            if strange := [name for name in settings if fold_name(name) not in known]:
                raise InputError(f"{what} are for {listing(among)}, not {strange[0]!r}.")
            return {known[fold_name(name)]: value for name, value in settings.items()}

        trained = self.predictor or self.model
        known = trained.shaping.bands if isinstance(trained, TrainedModel) else ()
        wanted = set(map(fold_name, self.sensitive))
        own = {header.find(b.column): b for b in known if fold_name(b.column) in wanted}
        return replace(
            self,
            sensitive=tuple(map(header.find, self.sensitive)),
            controls=tuple(map(header.find, self.controls)),
            bands=own | keyed(self.bands, self.grouped, "Bands"),
            references=keyed(self.references, self.sensitive, "Reference groups"),
            shares=keyed(self.shares, self.sensitive, "Expected shares"),
        )

    @property
    def decider(self) -> Decider | None:
        return ScorecardDecider(self.model) if isinstance(self.model, FairScorecard) else self.model

    @property
    def reader(self) -> Decider | OutcomeModel | None:
        """The model of any kind that reads the rows."""
        return self.decider or self.predictor

    @property
    def written(self) -> str | None:
        """The column of the table that holds what is audited."""
        return None if self.predictor else self.column

    @property
    def grouped(self) -> tuple[str, ...]:
        return (*self.sensitive, *self.controls)

    @property
    def thresholds(self) -> list[float]:
        listed = np.array(() if self.threshold is None else self.threshold, dtype=object).ravel()
        for cut in listed:
            if not (isinstance(cut, numbers.Real) and math.isfinite(cut)):
                raise InputError(f"The threshold must be a finite number, not {cut!r}.")
        return list(dict.fromkeys(map(float, listed)))

    def upright(self, scores: Floats) -> Floats:
        """Turn scores so that a high one is positive: a risk from 0 to 1 into its complement."""
        if not self.low_is_positive:
            return scores
        return float(all(0 < cut < 1 for cut in self.thresholds)) - scores

    def passed(self, scores: Floats) -> Ints:
        """Count the thresholds that each score meets."""
        sign = -1.0 if self.low_is_positive else 1.0
        return np.searchsorted(np.sort(sign * np.array(self.thresholds)), sign * scores, "right")

    @property
    def scored(self) -> bool:
        return self.threshold is not None or self.model is not None

    @property
    def decision_column(self) -> str | None:
        return None if self.scored or self.regression else self.column

    @property
    def positive_label(self) -> str | None:
        return self.positive or (self.decider.labels[1] if self.decider else None)

    @property
    def judged(self) -> list[str]:
        notion = notion_named(self.fairness, [*COUNTED_NOTIONS, *SCORE_NOTIONS, CONDITIONAL])
        if self.fairness is None and self.decider is not None and self.target is not None:
            notion = self.decider.fairness
        every = self.target is not None and not self.regression
        every &= not (self.predictor and self.predictor.goal.fairness)
        return [notion] if notion else list(NOTIONS)[: None if every else 1]

    @property
    def min_ratio(self) -> float | None:
        """The ratio that a model was given, unless this audit has a limit of its own."""
        own = self.max_gap is None and self.fairness is None
        return self.model.goal.min_ratio if own and isinstance(self.model, FairScorecard) else None

    @property
    def tolerance(self) -> float | None:
        """The largest gap to accept, if the user set one here or for the model."""
        gaps = [self.max_gap, self.decider.max_gap if self.decider else None]
        if self.predictor and self.predictor.goal.fairness != EQUAL_MEANS:
            gaps.append(self.predictor.goal.max_gap)
        gaps.append(self.min_ratio and round(1 - self.min_ratio, 12))
        return next((float(gap) for gap in gaps if gap is not None), None)

    @property
    def measured(self) -> list[str]:
        """The columns that are read as numbers or dates."""
        names = [*self.bands, self.weight, *self.extras.columns]
        names += [None if self.decision_column or self.predictor else self.column]
        names += [self.target] if self.regression else []
        return _distinct([*names, *(self.reader.features if self.reader else ())])

    @property
    def columns(self) -> list[str]:
        """Every column that the audit reads."""
        names = [*self.grouped, self.target, self.written, self.ids, self.weight, self.person]
        names += self.reader.needs if self.reader else ()
        return _distinct([*names, *self.extras.columns])


def asked_of(model: OutcomeModel | FairScorecard | Decider) -> Json:
    """Return the fields of an `AuditConfig` that make it one of this model."""
    if not isinstance(model, OutcomeModel):
        return {"model": model}
    return {
        "predictor": model,
        "column": DECISIONS,
        "regression": isinstance(model, AmountScorecard),
    }


def _distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(name for name in names if name is not None))


def _check_shares(shares: Mapping[str, float]) -> None:
    is_valid = all(isinstance(share, numbers.Real) and 0 <= share <= 1 for share in shares.values())
    if not (shares and is_valid and sum(shares.values()) <= 1.02):  # published shares are rounded
        raise InputError("Expected shares must be numbers from 0 to 1 that add up to at most 1.")
    if len(set(keys_of(list(shares))) - {""}) < len(shares):
        raise InputError("A group with an expected share is blank or named twice.")
