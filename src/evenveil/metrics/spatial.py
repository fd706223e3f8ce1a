"""Whether where someone lives decides their score. Nothing here is private."""

from typing import Any

import numpy as np
import polars as pl

from evenveil._base import Floats, InputError, Ints, Json
from evenveil.metrics.counts import POSITIVE, UNLABELLED
from evenveil.metrics.figures import entries
from evenveil.metrics.individual import check_constant, notation_of, outputs_of, violations
from evenveil.metrics.rates import Tally, quotient
from evenveil.tables.frames import as_column, as_columns, check_aligned, spell_label
from evenveil.tables.groups import exact_attribute, exact_values
from evenveil.tables.labels import positive_among, positives
from evenveil.tables.notation import Notation
from evenveil.tables.numbers import only_numbers
from evenveil.tables.table import Table


def spatial_fairness(
    scores: Any,
    *,
    locations: Any = None,
    reference: Any = None,
    constant: float = 1.0,
    regions: Any = None,
    y_true: Any = None,
    pos_label: Any = None,
) -> Json:
    """Measure how scores, read as probabilities, depend on place.

    With `locations` (columns of plane coordinates), `lipschitz` holds the pairs whose scores
    differ by more than `constant` times their distance, once the map's longer side is scaled to 1
    (Shaham, Ghinita and Shahabi 2022). With a `reference` point, only the distance to it counts.

    With `regions` and `y_true`, `calibration` holds each region's mean score and share of positive
    labels, and their mean absolute difference, `ence` (Shaham, Ghinita and Shahabi 2023).
    """
    check_constant(constant)
    check_aligned(scores=scores, locations=locations, regions=regions, y_true=y_true)
    if (locations is None and regions is None) or (regions is None) != (y_true is None):
        raise InputError("Give locations, or regions together with y_true, or all three.")
    outputs, result = outputs_of(scores, "scores"), {}
    if locations is not None:
        table = as_columns(locations, "locations")
        points = coordinates(table, notation_of(table))
        if reference is not None:
            if np.size(reference) != points.shape[1]:
                raise InputError("reference needs one number for each column of locations.")
            points = np.linalg.norm(points - np.ravel(reference), axis=1)[:, None]
        result["lipschitz"] = over_the_map(points, outputs, constant)
    if regions is not None:
        truth = as_column(y_true, "y_true")
        positive = positive_among(exact_values(truth), spell_label(pos_label), "y_true")
        labels = positives(truth, positive, UNLABELLED)
        result["calibration"] = by_region(as_column(regions, "regions"), outputs, labels)
    return result


def coordinates(table: Table, notation: Notation) -> Floats:
    columns = [only_numbers(part, notation, "coordinate", blanks=False) for part in table.frame]
    return np.stack(columns, axis=1)


def over_the_map(points: Floats, scores: Floats, constant: float) -> Json:
    return violations(points / (np.ptp(points, axis=0).max() or 1), scores, "euclidean", constant)


def by_region(regions: pl.Series, scores: Floats, labels: Ints) -> Json:
    if not np.all((scores >= 0) & (scores <= 1)):
        raise InputError("Calibration by region needs scores that are probabilities, from 0 to 1.")
    attribute = exact_attribute(regions)
    places, labelled = attribute.place(regions), labels != UNLABELLED
    hits, rows, expected = (
        np.bincount(places[labelled], part[labelled], attribute.n_groups)[:-1].astype(np.float64)
        for part in (labels == POSITIVE, labelled, scores)
    )
    if not rows.any():
        raise InputError("No row has both a region and a label.")
    rates = entries(Tally.plain(hits, rows), "")
    means, misses = quotient(expected, rows), np.abs(expected - hits)
    return {
        "column": attribute.column,
        "ence": float(misses.sum() / rows.sum()),
        "overall_error": float(abs(expected.sum() - hits.sum()) / rows.sum()),
        "regions": [
            {
                "region": attribute.groups[place],
                "count": int(rows[place]),
                "score": float(means[place]),
                "positive_rate": rates[place],
            }
            for place in np.argsort(-quotient(misses, rows), kind="stable")
            if rows[place]
        ],
    }
