"""A model's owner scores a client's encrypted rows, with a ciphertext for each column."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import polynomial as power_series
from scipy.special import expit

from evenveil import crypto
from evenveil._base import Floats, InputError, Json, check_number
from evenveil.crypto.ciphertext import Ciphertext
from evenveil.crypto.keys import PublicKey, Scheme, SecretKey
from evenveil.encrypted.learning.protocol import BLUR, BLURRED, FINE, Protocol, read_numbers
from evenveil.tables.frames import column_names

OWNER = "The model's owner learns how many rows and columns there are, and the columns' names."
_LARGEST = 2.0**18  # of a linear score; much larger weights would show through the blur
_ACTIVATIONS: dict[str, Any] = {
    "identity": np.positive,
    "logistic": expit,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


@dataclass(frozen=True, kw_only=True)
class Scoring(Protocol):
    """The client holds the key."""

    def decrypt(self, secret: SecretKey, result: bytes) -> Floats:
        """As the client, return a score for each row, or a row of them for several outputs."""
        facts, outputs = self._reveal(secret, "result", result)
        scores = np.column_stack(outputs) * self._unit(facts)
        return np.asarray(scores[:, 0] if scores.shape[1] == 1 else scores)

    def _unit(self, facts: Json) -> float:
        return 1.0


def check_columns(model: Any, width: int, given: int, names: Any) -> None:
    if given != width:
        raise InputError(f"The query has {given} columns, and the model takes {width}.")
    fitted = [str(name) for name in getattr(model, "feature_names_in_", ())]
    if names and fitted and names != fitted:
        raise InputError("The query's columns are not the model's, or not in their order.")


@dataclass(frozen=True, kw_only=True)
class EncryptedScoring(Scoring):
    """Scores from a linear model, or a network with one hidden layer, for rows it never sees.

    The model is any with `coef_` and `intercept_`, or scikit-learn's `MLPClassifier` or
    `MLPRegressor`. Scores come before any link, so a logistic model's are log-odds. With several
    classes these are centred, so that they tell no more than their softmax, which the client takes
    (after Hong and others 2022). For one of evenveil's linear models, the columns are its `terms_`,
    which the client must first clip to the model's ranges.

    Parameters
    ----------
    bound
        No feature is further from zero.
    degree
        1 for a linear model. For a network, that of the polynomial which stands in for each unit's
        activation, up to 15.
    """

    bound: float = 4.0
    degree: int = 1
    _title: ClassVar[str] = "Scoring"
    _learns: ClassVar[tuple[str, ...]] = (
        "The client learns the scores. Those of one row more than there are columns give away a "
        "linear model. Enough rows give away a network, with the exact range of each unit's inputs "
        "on the owner's sample and the polynomials fitted there, which no ε of the model covers.",
        OWNER,
    )
    _assumptions: ClassVar[tuple[str, ...]] = (BLURRED,)

    def __post_init__(self) -> None:
        check_number("bound", self.bound, 1e-3, 1e4)
        check_number("degree", self.degree, 1, 15)

    @property
    def scheme(self) -> Scheme:
        if self.degree == 1:
            return crypto.CKKS(1, _LARGEST, FINE, rotations=False)
        return crypto.CKKS(2 + int(self.degree).bit_length(), 2.0**50, FINE, rotations=False)

    def encrypt(self, public: PublicKey, X: Any) -> bytes:
        """As the client, encrypt the rows."""
        encrypt = self._fitting(public).encrypt
        columns = (encrypt(x, bound=1) for x in read_numbers(X, "X", self.bound).T / self.bound)
        return self._seal("query", columns, names=column_names(X))

    def score(self, public: PublicKey, query: bytes, model: Any, *, sample: Any = None) -> bytes:
        """As the model's owner, return the encrypted scores.

        A network needs a `sample` of rows like the client's. Each polynomial is fitted where its
        unit's inputs lie on them, and is wrong far outside. The scores depend on the sample, so
        for a private model use public or made-up rows.
        """
        asked, layers = self._open(public, "query", query), _layers(model)
        values, (weights, biases) = asked.vectors, layers[-1]
        check_columns(model, len(layers[0][0]), len(values), asked.facts.get("names"))
        if len(layers) > 1:
            values = self._hidden(values, model, *layers[0], sample)
        else:
            weights = weights * self.bound
        if hasattr(model, "classes_") and len(biases) > 2 and _takes_softmax(model):
            weights, biases = weights - weights.mean(axis=1, keepdims=True), biases - biases.mean()
        if len(layers) == 1 and not (abs(weights).sum(axis=0) + abs(biases)).max() < _LARGEST:
            raise InputError(
                f"The scores could pass {_LARGEST:,.0f}. Lower `bound`, or fit the model on a "
                "target in larger units."
            )
        pairs = zip(weights.T, biases, strict=True)
        scores = (crypto.combine(values, column) + bias for column, bias in pairs)
        return self._seal("result", (score.reply(blur=BLUR) for score in scores))

    def _hidden(
        self, columns: list[Ciphertext], model: Any, weights: Floats, biases: Floats, sample: Any
    ) -> list[Ciphertext]:
        if self.degree == 1 or sample is None:
            raise InputError("A network needs a `degree` above 1, such as 7, and a `sample`.")
        rows, units = read_numbers(sample, "sample", self.bound), []
        check_columns(model, len(weights), rows.shape[1], column_names(sample))
        for column, bias in zip(weights.T, biases, strict=True):
            middle, half, curve = stand_in(model.activation, rows @ column + bias, self.degree)
            inputs = crypto.combine(columns, column * self.bound / half) + (bias - middle) / half
            units.append(crypto.polynomial(inputs, curve))
        return units


def stand_in(activation: str, inputs: Floats, degree: int) -> tuple[float, float, Floats]:
    """Fit a polynomial of (input - middle) / half to the activation, by least squares.

    A twentieth of the weight is spread over a range a quarter wider than `inputs`.
    """
    middle, half = (inputs.max() + inputs.min()) / 2, max(0.625 * np.ptp(inputs), 1.0)
    places = np.append((inputs - middle) / half, np.cos(np.linspace(0, np.pi, 200)))
    shares = np.repeat([0.95 / len(inputs), 0.05 / 200], [len(inputs), 200])
    targets = _ACTIVATIONS[activation](middle + half * places)
    return middle, half, power_series.polyfit(places, targets, degree, w=np.sqrt(shares))


def _takes_softmax(model: Any) -> bool:
    logistic = type(model).__name__.startswith("LogisticRegression")
    return logistic or getattr(model, "out_activation_", None) == "softmax"


def _layers(model: Any) -> list[tuple[Floats, Floats]]:
    """Return each layer's weights, as `[input, output]`, and its biases."""
    if len(getattr(model, "coefs_", ())) == 2:
        return list(zip(model.coefs_, model.intercepts_, strict=True))
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        raise InputError(
            "The model must be a fitted linear one, or a network with one hidden layer. For "
            "others, see EncryptedScorecard and EncryptedTrees."
        )
    if hasattr(model, "support_") and len(getattr(model, "classes_", ())) > 2:
        raise InputError("This model scores pairs of classes, not classes. Fit a LinearSVC.")
    weights = np.atleast_2d(model.coef_).T.astype(float)
    biases = np.broadcast_to(model.intercept_, weights.shape[1]).astype(float)
    if hasattr(model, "x_weights_"):  # partial least squares centres the rows before `coef_`
        with warnings.catch_warnings(action="ignore"):
            biases = np.ravel(model.predict(np.zeros((1, len(weights)))))
    return [(weights, biases)]
