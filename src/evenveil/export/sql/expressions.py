"""Pieces of SQL. Users' text only ever becomes a quoted name or a literal."""

import itertools
from collections.abc import Iterable, Sequence

from sqlglot import exp

from evenveil._base import InputError

_FAN = 8  # branches of one CASE in a search; the rest nest, so a row meets few of them
_SURE_DECIMALS = 4
_LONGEST = 2**63


def number(value: float) -> exp.Expr:
    """Write a float with an exponent, so that it is not taken for a decimal."""
    written = repr(float(value))
    return exp.Literal(this=written if "e" in written else f"{written}e0", is_string=False)


def exactly(value: float) -> exp.Expr:
    """Write a float as a ratio if it is long, since SQLite can misread such a one by a bit."""
    above, below = float(value).as_integer_ratio()
    if round(float(value), _SURE_DECIMALS) == value or below >= _LONGEST:
        return number(value)
    return exp.Div(this=double(whole(above)), expression=whole(below), typed=True)


def whole(value: int) -> exp.Expr:
    return exp.Literal(this=str(value), is_string=False)


def text(value: str) -> exp.Expr:
    return exp.Literal.string(_checked(value))


def name(value: str) -> exp.Identifier:
    return exp.Identifier(this=_checked(value), quoted=True)


def _checked(value: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the name {value!r}, which has a null character.")
    return value


def label(value: object) -> exp.Expr:
    if isinstance(value, str):
        return text(value)
    return double(number(value)) if isinstance(value, float) else exp.convert(value)


def double(value: exp.Expr) -> exp.Expr:
    return exp.Cast(this=value, to=exp.DataType.build("double"))


def case(branches: Iterable[tuple[exp.Expr, exp.Expr]], default: exp.Expr | None) -> exp.Expr:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(ifs=ifs, default=default) if ifs else default or exp.null()


def total(parts: Iterable[exp.Expr]) -> exp.Expr:
    found, *others = parts
    for part in others:
        found = exp.Add(this=found, expression=part)
    return found


def search(subject: exp.Expr, edges: Sequence[exp.Expr], results: Sequence[exp.Expr]) -> exp.Expr:
    """Give `results[n]` where `subject` has reached n of the `edges`."""
    changes = [n for n, pair in enumerate(itertools.pairwise(results)) if pair[0] != pair[1]]
    kept = [results[0], *(results[n + 1] for n in changes)]
    return _search(subject, [edges[n] for n in changes], kept)


def _search(subject: exp.Expr, edges: list[exp.Expr], results: list[exp.Expr]) -> exp.Expr:
    if len(results) == 1:
        return results[0].copy()
    step = 1
    while step * _FAN < len(results):
        step *= _FAN
    starts = range(0, len(results), step)
    *parts, last = (
        _search(subject, edges[n : n + step - 1], results[n : n + step]) for n in starts
    )
    under = (exp.LT(this=subject.copy(), expression=edges[n - 1].copy()) for n in starts[1:])
    return case(zip(under, parts, strict=True), last)
