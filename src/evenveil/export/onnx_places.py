"""ONNX nodes that find the bin or the group of a cell."""

import itertools
from collections.abc import Iterable

import numpy as np

from evenveil._base import Floats, InputError
from evenveil.export.folding import swapped, swaps
from evenveil.export.lookups import A_CODE, CATEGORIES, DATES, TRUTHS, Lookup
from evenveil.export.onnx_nodes import DOUBLE, TEXT, WHOLE, Graph

_DAYS = "Days since 1970-01-01, or NaN for a blank."
_SPACE = r"[\s\p{Z}]"
_PATTERN_SIZE = 20_000  # letters; RE2 slows down, and then refuses, as a pattern grows


def place_of(graph: Graph, lookup: Lookup) -> str:
    if lookup.holds_words:
        return _of_text(graph, lookup)
    if lookup.span:
        start, end = (graph("Floor", graph.input(name, DOUBLE, _DAYS)) for name in lookup.columns)
        value = graph("Sub", end, start)
    else:
        meaning = _DAYS if lookup.kind == DATES else "A number, or NaN for a blank."
        value = graph.input(lookup.name, DOUBLE, meaning)
    return _of_number(graph, lookup, value, lookup.blank)


def edges_reached(graph: Graph, edges: Floats, value: str) -> str:
    """Count the `edges` at or under `value` by halving, with no table of rows × edges."""
    steps = max(len(edges), 1).bit_length()
    padded = np.full(1 << steps, np.nan)  # which no value reaches
    padded[1 : len(edges) + 1] = edges
    table, found = graph.constant(padded), graph.constant(0)
    for step in reversed(range(steps)):
        tried = graph("Add", found, 1 << step)
        reached = graph("GreaterOrEqual", value, graph("Gather", table, tried))
        found = graph("Where", reached, tried, found)
    return found


def _of_number(graph: Graph, lookup: Lookup, value: str, unread: int) -> str:
    edges, places = lookup.edges, list(lookup.between)
    if lookup.kind == CATEGORIES:  # each code has an interval that holds it alone
        codes = np.array(sorted(lookup.codes), dtype=np.float64)
        edges = np.column_stack([codes, np.nextafter(codes, np.inf)]).ravel()
        pairs = ((lookup.codes[code], lookup.other) for code in codes.tolist())
        places = [lookup.other, *itertools.chain.from_iterable(pairs)]
    found = graph("Gather", places, edges_reached(graph, edges, value))
    return graph("Where", graph("IsNaN", value), unread, found)


def _of_text(graph: Graph, lookup: Lookup) -> str:
    if lookup.kind == DATES:
        raise InputError(
            f"The column {lookup.name!r} holds both dates and words, which an ONNX input cannot. "
            "Export the model to sql or mlflow."
        )
    text = graph.input(lookup.name, TEXT, "Text, which is empty for a blank.")
    letters = swaps(word for word, place in lookup.words.items() if place != lookup.blank)
    patterns = {word: _pattern(swapped(word, letters), letters) for word in lookup.words}
    place = graph.constant(lookup.other)
    if lookup.codes or lookup.kind != CATEGORIES:
        numeric = graph("RegexFullMatch", text, pattern=f"(?i) *{A_CODE.strip('^$')} *")
        value = graph("Cast", graph("Where", numeric, text, graph.constant("NaN")), to=DOUBLE)
        for word, truth in TRUTHS.items():
            value = graph("Where", _matches(graph, text, [_pattern(word, {})]), truth, value)
        place = _of_number(graph, lookup, value, lookup.other)
    # One match for each binary digit of the place, and not one for each word.
    found = graph.constant(0)
    for digit in range((max(lookup.words.values()) + 1).bit_length()):
        if held := [patterns[word] for word, own in lookup.words.items() if own + 1 >> digit & 1]:
            bit = graph("Cast", _matches(graph, text, held), to=WHOLE)
            found = graph("Add", found, graph("Mul", bit, 1 << digit))
    return graph("Where", graph("Equal", found, 0), place, graph("Sub", found, 1))


def _matches(graph: Graph, text: str, patterns: Iterable[str]) -> str:
    parts, size = [list[str]()], 0
    for pattern in patterns:
        if size > _PATTERN_SIZE:
            parts, size = [*parts, []], 0
        parts[-1].append(pattern)
        size += len(pattern)
    found, *others = (
        graph("RegexFullMatch", text, pattern=rf"{_SPACE}*(?:{'|'.join(part)})(?:{_SPACE}|\.)*")
        for part in parts
    )
    for other in others:
        found = graph("Or", found, other)
    return found


def _pattern(word: str, letters: dict[str, str]) -> str:
    """Match whatever folds to `word`. ONNX's own lower case depends on the machine's locale."""
    parts, start = [], 0
    while start < len(word):
        longer = {k: v for k, v in letters.items() if len(v) > 1 and word.startswith(v, start)}
        part = max(longer.values(), key=len, default=word[start])
        plain = "".join(_letter(letter, letters) for letter in part)
        whole = [_escaped(letter) for letter, folded in longer.items() if folded == part]
        parts.append(f"(?:{'|'.join([plain, *whole])})" if whole else plain)
        start += len(part)
    return "".join(parts)


def _letter(letter: str, letters: dict[str, str]) -> str:
    if letter == " ":
        return f"{_SPACE}+"
    forms = {letter, letter.upper() if letter.isascii() else letter}
    forms |= {other for other, folded in letters.items() if folded == letter}
    return f"[{''.join(map(_escaped, sorted(forms)))}]"


def _escaped(letter: str) -> str:
    return letter if letter.isalnum() else rf"\x{{{ord(letter):x}}}"
