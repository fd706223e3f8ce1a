"""What a stored scikit-learn tree model or ColumnTransformer comes back as.

A stand-in gives the original's results. Cloning it gives the original, unfitted.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from evenveil._base import Floats
from evenveil.store.trees import Trees, trees_of


class StandIn(BaseEstimator):  # type: ignore[misc]
    def __init__(self, original: Any) -> None:
        self.original = original

    def __sklearn_clone__(self) -> Any:
        return clone(self.original)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.original)

    def fit(self, X: Any, y: Any = None, **parameters: Any) -> Self:
        self.__dict__.update(self.of(clone(self.original).fit(X, y, **parameters)).__dict__)
        return self

    @classmethod
    def of(cls, model: Any) -> Self:
        standin = cls(clone(model))
        for name in ("n_features_in_", "feature_names_in_", "classes_", "sparse_output_"):
            if hasattr(model, name):
                setattr(standin, name, getattr(model, name))
        return standin


class StoredTrees(StandIn):
    trees_: Trees

    @classmethod
    def of(cls, model: Any) -> Self:
        standin = super().of(model)
        standin.trees_ = trees_of(model)
        return standin

    def _outputs(self, X: Any) -> Floats:
        options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan", "dtype": np.float64}
        rows = validate_data(self, X, reset=False, **options)
        return self.trees_.outputs(rows.toarray() if sparse.issparse(rows) else rows)

    @available_if(lambda self: hasattr(self, "classes_"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return self._outputs(X)

    def predict(self, X: Any) -> NDArray[Any]:
        outputs = self._outputs(X)
        if not hasattr(self, "classes_"):
            return outputs[:, 0]
        return np.asarray(self.classes_[outputs.argmax(axis=1)])


def _picks_some(columns: Any) -> bool:
    listed = np.asarray(columns)
    return bool(listed.any() if listed.dtype == bool else listed.size)


class StoredColumns(StandIn):
    transformers_: list[tuple[str, Any, Any]]

    @classmethod
    def of(cls, model: Any) -> Self:
        if model.transformer_weights:
            raise ValueError("it has transformer_weights")
        standin = super().of(model)
        # A step that read the rows and gave no column stays, for it counts in the guarantee.
        standin.transformers_ = [
            (name, step, columns)
            for name, step, columns in model.transformers_
            if step != "drop" and _picks_some(columns)
        ]
        return standin

    def transform(self, X: Any) -> Any:
        parts = [
            step.transform(_safe_indexing(X, columns, axis=1))
            for _, step, columns in self.transformers_
        ]
        if self.sparse_output_:
            return sparse.hstack([sparse.csr_array(part, dtype=float) for part in parts]).tocsr()
        return np.hstack([part.toarray() if sparse.issparse(part) else part for part in parts])

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X, y).transform(X)
