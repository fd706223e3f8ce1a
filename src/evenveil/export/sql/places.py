"""SQL that finds the bin or the group of a cell."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from sqlglot import exp

from evenveil.export.folding import swapped, swaps
from evenveil.export.lookups import A_CODE, A_NUMBER, CATEGORIES, DATES, TRUTHS, Lookup
from evenveil.export.sql import expressions as sql
from evenveil.export.sql.dialects import Dialect
from evenveil.export.sql.steps import Steps, cell

T = TypeVar("T")
_NESTED = 12  # calls in one step; SQLite's parser holds about twice as many
_ONE_SPACE = ((" ", " X"), ("X ", ""), ("X", ""))  # lower-case text has no X of its own


class Places:
    """A place is NULL where a cell should be a number or a date, and the query cannot read it."""

    def __init__(self, steps: Steps, dialect: Dialect, edge: Callable[[float], exp.Expr]) -> None:
        self._steps, self._dialect, self._edge = steps, dialect, edge

    def of(self, lookup: Lookup) -> exp.Expr:
        letters = swaps(_named(lookup)) if lookup.holds_words else {}
        words = {swapped(word, letters): place for word, place in reversed(lookup.words.items())}
        texts = [self._text(column, letters) for column in lookup.columns]
        blanks = functools.reduce(operator.or_, (text.is_(exp.null()) for text in texts))
        known: list[tuple[exp.Expr, exp.Expr]] = [(blanks, sql.whole(lookup.blank))]
        for text in texts:
            known += _among(text, dict(reversed(words.items())), sql.text)
        if lookup.kind != CATEGORIES:
            value = self._steps.let("value", self._value(lookup, texts))
            edges, between = map(self._edge, lookup.edges.tolist()), map(sql.whole, lookup.between)
            known.append((~value.is_(exp.null()), sql.search(value, [*edges], [*between])))
        elif lookup.codes:
            code = self._steps.let("value", self._number(lookup.name, texts[0], A_CODE))
            known += _among(code, lookup.codes, self._edge)
        other = sql.whole(lookup.other) if lookup.kind == CATEGORIES else None
        return self._steps.let("bin", sql.case(known, other))

    def _text(self, column: str, letters: dict[str, str]) -> exp.Expr:
        text = self._dialect.recipe("text", cell=cell(column))
        for count, pair in enumerate(letters.items(), 1):
            text = _replaced(text, *pair)
            if count % _NESTED == 0:
                text = self._steps.let("text", text)
        text = exp.Lower(this=text)
        for pair in _ONE_SPACE if letters else ():
            text = _replaced(text, *pair)
        return self._steps.let("text", self._dialect.recipe("trimmed", text=text))

    def _value(self, lookup: Lookup, texts: list[exp.Expr]) -> exp.Expr:
        if lookup.kind != DATES and not lookup.span:
            truths = ((texts[0].eq(word), sql.number(value)) for word, value in TRUTHS.items())
            return sql.case(truths, self._number(lookup.name, texts[0], A_NUMBER))
        days = [
            self._dialect.recipe("days", cell=cell(column), text=text)
            for column, text in zip(lookup.columns, texts, strict=True)
        ]
        return exp.Floor(this=days[1]) - exp.Floor(this=days[0]) if lookup.span else days[0]

    def _number(self, column: str, text: exp.Expr, pattern: str) -> exp.Expr:
        return self._dialect.recipe(
            "number", cell=cell(column), text=text, pattern=sql.text(pattern)
        )


def _named(lookup: Lookup) -> Iterator[str]:
    return (word for word, place in lookup.words.items() if place != lookup.blank)


def _replaced(text: exp.Expr, old: str, new: str) -> exp.Expr:
    sought = exp.Chr(expressions=[sql.whole(ord(old))]) if old < " " else sql.text(old)
    return exp.Replace(this=text, expression=sought, replacement=sql.text(new))


def _among(
    subject: exp.Expr, places: Mapping[T, int], literal: Callable[[T], exp.Expr]
) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    by_place = defaultdict(list)
    for value, place in places.items():
        by_place[place].append(literal(value))
    for place, values in by_place.items():
        yield exp.In(this=subject.copy(), expressions=values), sql.whole(place)
