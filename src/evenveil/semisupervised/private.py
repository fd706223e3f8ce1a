"""Private learning from few labels, helped by rows that have none."""

import copy
from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from evenveil._base import Floats, InputError, check_choice, check_number, settings
from evenveil.estimator.inputs import FitInputs, read_features
from evenveil.mitigation.core.minimise import minimise
from evenveil.models.base import PrivateClassifier, against_rest, bins_of
from evenveil.models.context import LearnerContext, LearnerFields
from evenveil.models.forest import PrivateForest
from evenveil.models.linear import STEP, LinearClassifier, LinearState, minimised
from evenveil.models.space import Space
from evenveil.models.trees import FullTrees
from evenveil.privacy import allocation
from evenveil.privacy.accountant.base import Accountant, clip_rows
from evenveil.privacy.accountant.pure import PureAccountant, open_accountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.discovery.domains import count_conditions
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.privacy.guarantee import Guarantee
from evenveil.privacy.mechanisms.erm import Margin
from evenveil.privacy.mechanisms.moments import release_moments
from evenveil.privacy.noise import InsecureSeed
from evenveil.semisupervised.propagation import neighbour_graph
from evenveil.semisupervised.rows import labelled
from evenveil.store.interface import Inputs
from evenveil.tables.condition import USABLE
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table

_PUBLIC = "The rows of X_public are public, as declared, and are not protected at all."
_GRAPH_ROWS = 5_000


def _openly(inputs: Inputs, table: Table, schema: Schema) -> LearnerContext:
    """Read public rows with the private learners' tools, but next to no noise and at no cost."""
    budget = open_accountant(PrivacyConfig(1e4, noise=InsecureSeed(0)), "public rows", schema)
    return LearnerContext(inputs, table, schema, budget)


class PartlyLabelledContext(LearnerContext):
    """`table` holds the labelled rows. `pool` is a context of the public rows if there are any, or
    else of all the private rows, and the encoding comes from it."""

    def __init__(self, data: FitInputs, schema: Schema, budget: Accountant, public: Table | None):
        bare = replace(data.inputs, target=None)
        super().__init__(bare, data.table, schema, budget)
        self.public = public is not None
        self.pool = _openly(bare, public, schema) if public is not None else copy.copy(self)
        self.encoding = LearnerContext.encode(self.pool)
        self.notes += self.pool.notes * self.public
        self.inputs, known = data.inputs, labelled(self.table[str(data.inputs.target)])
        self.rows, self.table = (
            count_conditions(budget, np.where(known, USABLE, -1), lambda _: None, ""),
            self.table.rows(known),
        )

    def encode(self, effort: float = 1.0) -> Encoding:
        return self.encoding

    def done(self) -> LearnerFields:
        done = super().done()
        if self.public and isinstance(promise := done["guarantee"], Guarantee):
            done["guarantee"] = replace(promise, assumptions=(_PUBLIC, *promise.assumptions))
        return done


@settings
class FromFewLabels(PrivateClassifier):
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        person: Any = None,
        X_public: Any = None,
    ) -> Self:
        """Learn at a cost of (`epsilon`, `delta`). -1 or a blank in `y` marks an unlabelled row.

        All rows of `X` are protected. `X_public` holds unlabelled rows that need no protection.
        """
        data, schema, privacy = self._checked(X, y, sensitive_features, person)
        names = data.inputs.features
        public = None
        if X_public is not None:
            given = read_features(X_public)
            if not len(public := Table.of([given[name].alias(name) for name in names])):
                raise InputError("X_public has no rows.")
        elif self._needs_public:
            raise InputError("This method needs public unlabelled rows. Give them as X_public.")
        return self._adopt(
            self._learn(
                PartlyLabelledContext(data, schema, self._budget(privacy, schema), public), y
            )
        )

    @property
    def _needs_public(self) -> bool:
        return False


@settings
class PrivateSemiSupervisedLogistic(FromFewLabels, LinearClassifier):
    """Private logistic regression on few labels, in a space that the unlabelled rows define.

    Privacy argument. The encoding and a linear map come from the public rows, or else from all the
    private rows through the budget. Given them, a labelled row becomes a vector by itself, so the
    arguments of `PrivateLogisticRegression` hold. No private row enters a graph, where it would
    move other rows' terms. "prior" reads the labelled rows by one clipped sum for each class.

    Parameters
    ----------
    method
        "features" learns from the unlabelled rows' principal components (after Niinimäki, Heikkilä,
        Honkela and Kaski 2019). "objective" and "output" perturb a loss that, given public rows,
        also asks their neighbours to score alike (after Long and Sakuma 2017). "prior" releases
        only the classes' means, and takes the rest of the loss from public rows and `class_prior`,
        the known share of positives (after Pham and Xi 2018).
    n_components
        How many components to keep, except under "prior". None takes what the noise allows.
    """

    method: str = "features"
    n_components: int | None = None
    class_prior: float | None = None

    @property
    def _needs_public(self) -> bool:
        return self.method == "prior"

    def _check(self) -> None:
        check_choice("method", self.method, ("objective", "output", "features", "prior"))
        check_number("n_components", 1 if self.n_components is None else self.n_components, 1)
        if self.method == "prior":
            check_number("class_prior", self.class_prior, 1e-6, 1 - 1e-6)

    def _budget(self, privacy: PrivacyConfig, schema: Schema) -> Accountant:
        if self.method in ("objective", "features"):
            return PureAccountant(privacy, "fit", schema)
        return super()._budget(privacy, schema)

    def _learn(self, context: Any, y: Any) -> LinearState:
        labels, pool = context.classes(y, self.pos_label), context.pool
        entries, targets = (
            context.encoding.vectors(pool.table),
            against_rest(labels, len(context.labels)),
        )
        space = Space.of(pool, entries)
        others, rows = (
            space.vectors(entries),
            space.vectors(context.encoding.vectors(context.table)),
        )
        if self.method == "prior":
            weights = self._from_prior(context, rows, labels, clip_rows(others, 1.5))
        else:
            turn, how = (
                self._turn(context, others),
                "output" if self.method == "output" else "objective",
            )
            weights = (
                minimised(context, how, rows @ turn, targets, Margin(), space.unit**2) @ turn.T
            )
        gradients, intercepts = space.line(weights)
        return LinearState(**context.done(), weights=gradients, intercepts=intercepts)

    def _turn(self, context: PartlyLabelledContext, others: Floats) -> Floats:
        """Return a map under which a plain ridge is the wanted penalty. The intercept stays."""
        others, budget, turn = others[:, :-1], context.pool.budget, np.eye(others.shape[1] - 1)
        wanted = self.n_components or max(
            int(context.signal() / (100 if self.method == "features" else 40)), 4
        )
        if wanted < len(turn):
            moments = release_moments(
                budget,
                "Find the features",
                allocation.UNLABELLED_FEATURES * budget.left,
                others,
                1.0,
                len(turn) ** 0.5,
            )
            turn = np.linalg.eigh(moments.arrays[0])[1][:, -wanted:]
        if context.public and self.method != "features" and len(turn):
            few = others[:: -(-len(others) // _GRAPH_ROWS)]
            rough = turn.T @ few.T @ (few - neighbour_graph(few, 10) @ few) @ turn / len(few)
            sizes, axes = np.linalg.eigh(np.eye(len(rough)) + 30 * rough)
            turn = turn @ axes / np.sqrt(sizes.clip(1))
        return np.asarray(block_diag(turn, 1.0))

    def _from_prior(
        self, context: LearnerContext, rows: Floats, labels: Any, others: Floats
    ) -> Floats:
        """The log loss is a term with no labels, less the positives' mean times their share."""
        if len(context.labels) != 2:
            raise InputError("class_prior needs two classes. Give pos_label.")
        budget, prior = context.budget, float(self.class_prior or 0.5)
        sizes = context.class_shares(labels) * context.rows
        clip = float(np.quantile(np.linalg.norm(others, budget.order, axis=1), 0.95))
        noisy = budget.sums(STEP, budget.left, clip_rows(rows, 1.5), clip, (labels, 2))
        means = noisy.arrays[0] / sizes[:, None]
        share = prior if context.positive else 1 - prior
        wanted = share * (others.mean(axis=0) + (1 - share) * (means[1] - means[0]))
        wanted[-1] = share * others[:, -1].mean()
        ridge = np.append(
            np.full(
                len(wanted) - 1, 0.15 * (noisy.sigma / sizes.min() + 0.1 * sizes.min() ** -0.5)
            ),
            1e-6,
        )

        def loss(weights: Floats) -> tuple[float, Floats]:
            margins = others @ weights
            value = np.logaddexp(0, margins).mean() + (ridge * weights / 2 - wanted) @ weights
            return float(value), expit(margins) @ others / len(others) - wanted + ridge * weights

        return minimise(loss, np.zeros(len(wanted)), 500)[0][None]


@settings
class PrivateSemiSupervisedForest(FromFewLabels, PrivateForest):
    """Private random trees whose splits follow the unlabelled rows (after Jagannathan, Monteleoni
    and Pillaipakkamnatt 2013). Given public rows, the forest labels them, and is replaced by finer
    trees that are grown on them.

    `n_estimators`, `splitter`, `max_features`, `disjoint`, `leaves` and `depth_growth` are as for
    `PrivateForest`.

    Privacy argument. That of `PrivateForest`, with an encoding that is public or paid for from the
    same budget. The second forest reads only public rows and the first, so it is post-processing.
    """

    splitter: str = "random"
    _state: FullTrees = field(init=False)

    def _learn(self, context: Any, y: Any) -> FullTrees:
        first, pool = super()._learn(context, y), context.pool
        if not context.public:
            return first
        chances = first.scores(bins_of(first.encoding, pool.table))
        # Random trees blur towards the commonest class, so the guesses get their shares back.
        guesses = _with_shares(chances, chances.mean(axis=0))
        refiner = PrivateForest(n_estimators=10, max_depth=7, random_state=self.random_state)
        finer = refiner._learn(_Guessed(pool, first.labels, guesses), y)
        return replace(first, splits=finer.splits, leaves=finer.leaves)


class _Guessed(LearnerContext):
    """The public rows, with these labels."""

    def __init__(self, pool: LearnerContext, labels: tuple[str, ...], guesses: Any) -> None:
        vars(self).update(vars(pool), labels=labels, notes=[])
        self._guesses = guesses

    def classes(self, y: Any, pos_label: Any, one_sided: bool = False) -> Any:
        return self._guesses

    def encode(self, effort: float = 1.0) -> Encoding:
        return self.encoding


def _with_shares(chances: Floats, shares: Floats) -> Any:
    logs, multipliers = np.log(chances + 1e-9), np.zeros(len(shares))
    for step in range(1, 200):
        held = np.bincount((logs + multipliers).argmax(axis=1), minlength=len(shares)) / len(logs)
        multipliers += 3 * logs.std(axis=0).mean() * (shares - held) / step**0.5
    return (logs + multipliers).argmax(axis=1)
