"""`evenveil.audit`."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from evenveil._base import DEFAULT_DELTA, InputError, PathLike
from evenveil.metrics.benefit import benefit_ratio
from evenveil.metrics.custom import bind
from evenveil.privacy.config import optional_privacy
from evenveil.privacy.ledger import Ledger
from evenveil.privacy.noise import InsecureSeed
from evenveil.report.result import Report
from evenveil.tables.bands import Bands
from evenveil.tables.frames import as_column, as_columns, as_table, check_aligned, spell_label
from evenveil.tables.schema import Schema, as_schema
from evenveil.tables.table import Table
from evenveil.tasks.audit import AuditConfig, Extras, audit_table


def audit(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    threshold: float | Sequence[float] | None = None,
    low_is_positive: bool = False,
    regression: bool = False,
    fairness: str | None = None,
    max_gap: float | None = None,
    sample_weight: Any = None,
    max_weight: float | None = None,
    control_features: Any = None,
    reference: Any = None,
    bands: Any = None,
    expected_shares: Any = None,
    metrics: Any = None,
    X: Any = None,
    X_train: Any = None,
    local_law_144: bool = False,
    baseline_pred: Any = None,
    ideal_pred: Any = None,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    person: Any = None,
    rows_per_person: int = 1,
    schema: Schema | PathLike | None = None,
    ledger: Ledger | PathLike | None = None,
    noise: InsecureSeed | None = None,
) -> Report:
    """Measure how fair any model's predictions are, and how sure that is.

    Parameters
    ----------
    y_true
        The true labels, or None to audit selection rates alone.
    y_pred
        The decisions; or scores if `threshold` is given; or amounts if `regression`.
    sensitive_features
        One column or several. Several are reported alone and intersected.
    pos_label
        The positive label. Needed for two labels unless they are 0/1, -1/1 or boolean. Without
        it, each of three or more classes is judged against the rest.
    threshold
        A score at or above it is positive. With a list, each gets a result.
    low_is_positive
        A score at or below the threshold is positive instead, as a low risk is.
    fairness, max_gap
        The notion that the overall verdict is about (by default demographic parity, equal
        opportunity and equalized odds), and the largest gap that passes. By default that is 0.05,
        and parity must also meet the four-fifths rule.
    sample_weight, max_weight
        A weight for each row, and a public bound on it, which a private audit needs.
    control_features
        Columns within whose strata parity is also measured.
    reference, bands, expected_shares
        The group to compare with, in place of the one with the highest rate; the edges at which
        to cut a measurement into groups; and each group's share of the population. Each is a dict
        by column name, or with one sensitive column just its value.
    metrics
        A function of (y_true, y_pred), or a list or dict of them, to work out for each group.
    X, X_train
        Other columns, to search for proxies, blanks and badly treated subgroups; and the training
        rows' columns, to measure shift.
    local_law_144
        Add the tables of a New York City bias audit.
    baseline_pred, ideal_pred
        The decisions of models trained on the labelled rows alone, and with every label. They add
        each group's benefit ratio from semi-supervised learning, which has no private form.
    person
        A column of ids, where people have several rows. The intervals then allow for that, and
        with `epsilon` the person is the unit of privacy.
    epsilon, delta, rows_per_person, schema, ledger, noise
        With `epsilon` the report is differentially private; the rest are as for
        `PrivateFairClassifier`. Every figure is then read from a few histograms, in each of which
        a row counts once, with discrete Gaussian noise. Regression, `metrics`, `X_train`
        and `local_law_144` have no private form, and are refused.

    Examples
    --------
    >>> import evenveil as ev
    >>> hired = [1] * 600 + [0] * 400 + [1] * 300 + [0] * 700
    >>> ev.audit(None, hired, sensitive_features=["m"] * 1000 + ["f"] * 1000).verdict
    'fail'
    """
    given = {"y_true": y_true, "y_pred": y_pred, "sample_weight": sample_weight, "person": person}
    several = {"sensitive_features": sensitive_features, "control_features": control_features}
    check_aligned(**given, **several, X=X)
    if y_pred is None or sensitive_features is None:
        raise InputError("An audit needs y_pred and sensitive_features.")
    if any(isinstance(data, str) for data in (given | several).values()):
        raise InputError("Give the columns themselves, such as frame['sex'], not their names.")
    parts = {
        what: as_columns(data, what).frame.get_columns()
        for what, data in several.items()
        if data is not None
    }
    parts |= {what: [as_column(data, what)] for what, data in given.items() if data is not None}
    if X is not None:
        parts["X"] = _features(X, [column for part in parts.values() for column in part])
    table = Table.of([column for part in parts.values() for column in part])
    if not len(table):
        raise InputError("There are no rows to audit.")
    every = iter(table.header.names)
    names = {what: tuple(next(every) for _ in part) for what, part in parts.items()}
    one = {what: found[0] for what, found in names.items() if what in given}
    sensitive = names["sensitive_features"]

    training = None if X_train is None else as_table(X_train, "X_train")
    if training is not None and not len(training):
        raise InputError("X_train has no rows.")
    bound = {} if metrics is None else bind(metrics, y_true, y_pred, sample_weight)
    config = AuditConfig(
        sensitive,
        one.get("y_true"),
        spell_label(pos_label),
        one["y_pred"],
        threshold,
        max_gap=max_gap,
        fairness=fairness,
        low_is_positive=low_is_positive,
        regression=regression,
        weight=one.get("sample_weight"),
        max_weight=max_weight,
        controls=names.get("control_features", ()),
        bands={n: Bands.at(n, e) for n, e in _by_column("bands", bands, sensitive).items()},
        references={
            name: str(spell_label(group))
            for name, group in _by_column("reference", reference, sensitive).items()
        },
        shares=_shares(expected_shares, sensitive),
        extras=Extras(names.get("X", ()), training, bound, local_law_144),
        person=one.get("person") if epsilon is None else None,
    )
    unit = None if epsilon is None else one.get("person")
    privacy = optional_privacy(epsilon, delta, unit, rows_per_person, ledger, noise)
    benefit = {}
    if baseline_pred is not None or ideal_pred is not None:
        if privacy or regression or threshold is not None or sample_weight is not None or bands:
            raise InputError("The benefit ratio needs plain decisions, and has no private form.")
        if any(part is None for part in (y_true, baseline_pred, ideal_pred)):
            raise InputError("The benefit ratio needs y_true, baseline_pred and ideal_pred.")
        others = {"baseline_pred": baseline_pred, "ideal_pred": ideal_pred}
        benefit["benefit"] = benefit_ratio(
            y_true, y_pred, **others, sensitive_features=sensitive_features
        )
    return Report(audit_table(table, config, as_schema(schema), privacy) | benefit)


def _features(X: Any, others: Sequence[pl.Series]) -> list[pl.Series]:
    """Leave out the columns of `X` that share a name with `others`."""
    table = as_table(X, "X")
    taken = [column.name for column in others if table.header.copies(column.name)]
    return [table[name] for name in table.header.without(taken)]


def _by_column(what: str, setting: Any, sensitive: Sequence[str]) -> dict[str, Any]:
    if setting is None or isinstance(setting, Mapping):
        return {str(name): value for name, value in (setting or {}).items()}
    if len(sensitive) > 1:
        raise InputError(f"With several sensitive columns, {what} must be a dict by column name.")
    return {sensitive[0]: setting}


def _shares(setting: Any, sensitive: Sequence[str]) -> dict[str, dict[str, float]]:
    if setting is None:
        return {}
    if not isinstance(setting, Mapping):
        raise InputError("expected_shares must be a dict, such as {'female': 0.51, 'male': 0.49}.")
    if not all(isinstance(shares, Mapping) for shares in setting.values()):
        (name,) = _by_column("expected_shares", True, sensitive)
        setting = {name: setting}
    return {
        str(name): {str(spell_label(group)): share for group, share in shares.items()}
        for name, shares in setting.items()
    }
