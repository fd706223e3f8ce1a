"""Users' texts, and the terms in them that name a group."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from evenveil._base import InputError
from evenveil.tables.frames import spell

# Where a word has two partners, as "her" has, the first pair wins.
_WORDS = (
    "he/she his/her him/her himself/herself man/woman men/women boy/girl boys/girls "
    "male/female father/mother dad/mom son/daughter brother/sister husband/wife "
    "boyfriend/girlfriend uncle/aunt grandfather/grandmother nephew/niece mr/ms "
    "gentleman/lady gentlemen/ladies"
)
GENDER = tuple(pair.split("/") for pair in _WORDS.split())
_OBJECT_ENDS = re.compile(
    r"\s*($|[^\w\s]|(a|an|the|to|and|or|in|on|at|for|with|that|as|if|so|up|out|about)\b)", re.I
)


def as_texts(values: Any, what: str = "texts") -> list[str]:
    """Read one text for each row. A cell that is no text is empty, so none can cause an error."""
    if isinstance(values, str) or not isinstance(values, Iterable) or hasattr(values, "columns"):
        raise InputError(f"{what} must be a list or one column of texts.")
    shape = tuple(getattr(values, "shape", ()))
    if shape[1:] == (1,):
        values = [row[0] for row in values]
    cells = list(values.to_pylist() if hasattr(values, "to_pylist") else values)
    # Only a container that holds no text at all is refused, so one row among texts has no say.
    wordy = (cell is None or isinstance(cell, str | bytes | float) for cell in cells)
    if cells and not any(wordy):
        raise InputError(f"{what} must be a list or one column of texts.")
    found = [str(spell(cell)) if isinstance(cell, str | bytes) else "" for cell in cells]
    if not found:
        raise InputError(f"{what} is empty.")
    return found


class Swapper:
    """Rewrites whole words from `pairs`, whatever their case. Side 0 is each pair's first."""

    def __init__(self, pairs: Sequence[Sequence[str]] | None = None) -> None:
        pairs = GENDER if pairs is None else pairs
        if not pairs or any(isinstance(p, str) or len(p) != 2 or not all(p) for p in pairs):
            raise InputError('terms must list pairs of words, such as [("young", "old")].')
        self._to = [
            {pair[1 - side].lower(): pair[side].lower() for pair in reversed(pairs)}
            for side in (0, 1)
        ]
        words = sorted({*self._to[0], *self._to[1]}, key=len, reverse=True)
        self.pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)", re.I)

    def __call__(self, text: str, side: int | None = None) -> str:
        """Put every term on `side`, or else on its other side."""
        partners = self._to[0] | self._to[1] if side is None else self._to[side]

        def partner(match: re.Match[str]) -> str:
            word = match[0]
            if (new := partners.get(word.lower())) is None:
                return word
            if (word.lower(), new) == ("her", "his") and _OBJECT_ENDS.match(text, match.end()):
                new = "him"
            if word.isupper() and len(word) > 1:
                return new.upper()
            return new.capitalize() if word[0].isupper() else new

        return self.pattern.sub(partner, text)
