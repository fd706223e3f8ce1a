"""Private and fair fine-tuning of a text classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from evenveil._base import Floats, InputError, Json
from evenveil.text.pretrained import by_length, run, token_rows
from evenveil.text.strings import as_texts
from evenveil.text.tuning import OnTokens, Tuned

# isort: split
from evenveil.deep.private.classifier import PrivateNetworkClassifier

_PASSED = ("classes", "groups", "clipping", "fairness", "method", "strength", "pos_label")


@dataclass(eq=False, repr=False, kw_only=True)
class PrivateTextClassifier(ClassifierMixin, Tuned):  # type: ignore[misc]
    """Fine-tunes `model`, a hub name or a folder, with LoRA under DP-Adam (Yu et al. 2022).

    `groups`, `clipping`, `method` and `strength` are as for `PrivateNetworkClassifier`.

    Privacy argument. That of `PrivateNetworkClassifier`. The tokenizer is the pretrained one, and
    each text is cut or padded to `max_length` by itself, so no row shapes another.

    Parameters
    ----------
    classes
        The public list of labels. By default 0 and 1.
    rank, max_length
        The adapters' rank, and the most tokens that are read of a text.

    The others are as for `PrivateNetworkClassifier`.
    """

    classes: Sequence[Any] | None = None
    groups: Sequence[Any] | None = None
    clipping: str = "flat"
    fairness: str | None = None
    method: str = "fermi"
    strength: float = 1.0
    pos_label: Any = None
    _KIND = "text classifier"

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None, person: Any = None) -> Self:
        texts = as_texts(X, "X")
        if self.classes is not None and len(self.classes) < 2:
            raise InputError("classes must list at least two labels.")
        names = dict(enumerate(map(str, self._listed())))
        adapted, tokenizer = self._adapted(id2label=names, ignore_mismatched_sizes=True)
        settings = self._training() | {name: getattr(self, name) for name in _PASSED}
        inner = PrivateNetworkClassifier(OnTokens(adapted), **settings)
        ids = token_rows(tokenizer, texts, self.max_length)
        inner.fit(ids, y, sensitive_features=sensitive_features, person=person)
        self.plan_ = inner.plan_
        return self._keep(inner.module_.model, tokenizer)

    @property
    def classes_(self) -> Any:
        check_is_fitted(self)
        return np.array(self._listed())

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        ids, model = token_rows(self.tokenizer_, as_texts(X, "X"), self.max_length), self.model_
        return by_length(model, ids, lambda rows: run(model, rows).logits.double().softmax(1))

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _listed(self) -> list[Any]:
        return [0, 1] if self.classes is None else list(self.classes)

    def _record(self) -> Json:
        return {"classes": self.classes_.tolist()}
