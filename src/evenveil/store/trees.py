"""Decision trees as plain arrays.

scikit-learn walks its trees in compiled code that trusts every index, so a damaged file could
crash it. These are checked once and walked in numpy, and do not depend on its private layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from evenveil._base import Floats, Ints, Mask

_LINKS = ("none", "logistic", "softmax")


@dataclass(frozen=True)
class Trees:
    """The nodes of several trees, each starting at one of `roots`; a leaf has `left` = -1.

    A row goes left if its value, at `single` or double precision, is at most the `threshold`. The
    result is the `link` of `base` plus the `values` of its leaves.
    """

    width: int
    roots: Ints
    feature: Ints
    threshold: Floats
    blank_left: Mask
    left: Ints
    right: Ints
    values: Floats
    base: Floats
    link: str = "none"
    single: bool = False

    def __post_init__(self) -> None:
        nodes = len(self.left)
        parts = (self.feature, self.threshold, self.blank_left, self.left, self.right)
        if any(part.shape != (nodes,) for part in parts) or self.link not in _LINKS:
            raise ValueError("the parts of a tree do not fit together")
        inner = np.flatnonzero(self.left >= 0)
        children = np.stack([self.left[inner], self.right[inner]])
        reached = np.append(self.roots, children)
        is_valid = (
            self.roots.ndim == self.base.ndim == 1
            and self.values.shape == (nodes, len(self.base))
            and np.all(children > inner)  # so that every walk ends
            and np.all((reached >= 0) & (reached < nodes))
            and len(np.unique(reached)) == len(reached)
            and np.all((self.feature[inner] >= 0) & (self.feature[inner] < self.width))
        )
        if not is_valid:
            raise ValueError("a tree points outside itself")

    def leaves(self, rows: Floats, root: int) -> Ints:
        nodes = np.full(len(rows), root)
        moving = np.flatnonzero(self.left[nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            seen = rows[moving, self.feature[at]]
            left = np.where(np.isnan(seen), self.blank_left[at], seen <= self.threshold[at])
            nodes[moving] = np.where(left, self.left[at], self.right[at])
            moving = moving[self.left[nodes[moving]] >= 0]
        return nodes

    def outputs(self, rows: Floats) -> Floats:
        if self.single:
            rows = rows.astype(np.float32).astype(np.float64)
        total = np.tile(self.base, (len(rows), 1))
        for root in self.roots:
            total += self.values[self.leaves(rows, root)]
        if self.link == "logistic":
            return np.hstack([expit(-total), expit(total)])
        return np.asarray(softmax(total, axis=1)) if self.link == "softmax" else total


def trees_of(model: Any) -> Trees:
    """Copy out a fitted scikit-learn tree, forest or gradient boosting model."""
    classes = len(getattr(model, "classes_", ()))
    if getattr(model, "n_outputs_", 1) != 1:
        raise ValueError("it has several targets")
    if not hasattr(model, "loss"):
        members = getattr(model, "estimators_", [model])
        parts = [_nodes(m.tree_, m.tree_.value[:, 0] / len(members)) for m in members]
        return _joined(model, parts, np.zeros(max(classes, 1)), "none", True)

    if model.loss in ("exponential", "poisson", "gamma") or getattr(model, "init", None):
        raise ValueError("its loss or its init is not one that is stored")
    outputs = np.eye(classes if classes > 2 else 1)
    link = "softmax" if classes > 2 else "logistic" if classes else "none"
    if hasattr(model, "estimators_"):
        parts = [
            _nodes(tree.tree_, model.learning_rate * tree.tree_.value[:, 0] * output)
            for stage in model.estimators_
            for tree, output in zip(stage, outputs, strict=True)
        ]
        base = model._raw_predict_init(np.zeros((1, model.n_features_in_)))[0]
        return _joined(model, parts, base, link, True)
    if model.is_categorical_ is not None:
        raise ValueError("it splits on categories; encode them in a Pipeline first")
    parts = [
        _histogram_nodes(tree.nodes, output)
        for stage in model._predictors
        for tree, output in zip(stage, outputs, strict=True)
    ]
    return _joined(model, parts, model._baseline_prediction[0], link, False)


def _nodes(tree: Any, values: Floats) -> tuple[Any, ...]:
    children = (tree.children_left, tree.children_right)
    return tree.feature, tree.threshold, tree.missing_go_to_left, *children, values


def _histogram_nodes(nodes: Any, output: Floats) -> tuple[Any, ...]:
    left, right = (np.where(nodes["is_leaf"], -1, nodes[k].astype(int)) for k in ("left", "right"))
    split = (nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"])
    return *split, left, right, nodes["value"][:, None] * output


def _joined(
    model: Any, parts: Sequence[tuple[Any, ...]], base: Floats, link: str, single: bool
) -> Trees:
    sizes = [len(part[0]) for part in parts]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, blank, left, right, values = map(np.concatenate, zip(*parts, strict=True))
    left, right = (np.where(left < 0, -1, side + np.repeat(roots, sizes)) for side in (left, right))
    split = (feature.astype(int), np.clip(threshold, -1e99, 1e99), blank.astype(bool))
    return Trees(int(model.n_features_in_), roots, *split, left, right, values, base, link, single)
