"""The letters that an engine must swap to fold text as evenveil does.

Engines agree on the lower case of ASCII and on nothing else, and few know Unicode's compatibility
forms. So an export lists the few letters that matter to its own categories.
"""

import functools
import unicodedata
from collections.abc import Iterable

_LAST = 0xFFFF  # later planes add only symbols, such as mathematical letters
_SPACES = "\t\n\r\xa0\u3000"
_ON_KEYBOARDS = "ªº²³¹¼½¾İĲĳǇǈǉǊǋǌǱǲǳ№™…ﬁﬂⅠⅡⅢⅣⅤⅥⅦⅧⅨⅩ"
_FULL_WIDTH, _EAST_ASIAN = range(0xFF01, 0xFF5F), 0x2E80


@functools.cache
def _folds() -> dict[str, str]:
    letters = map(chr, range(0x80, _LAST + 1))
    folded = ((letter, unicodedata.normalize("NFKC", letter).lower()) for letter in letters)
    return {letter: plain for letter, plain in folded if plain != letter}


def swaps(words: Iterable[str]) -> dict[str, str]:
    """Map each letter that folds to a part of one of the folded `words` to that part.

    ASCII has hundreds of ornamental forms. Only those that people type are listed.
    """
    text = "\0".join(words)
    wide = any(ord(letter) >= _EAST_ASIAN for letter in text)
    found = dict.fromkeys(_SPACES, " ") | {
        letter: plain
        for letter, plain in _folds().items()
        if plain in text
        and (
            not plain.isascii() or letter in _ON_KEYBOARDS or (wide and ord(letter) in _FULL_WIDTH)
        )
    }
    if "i" in text:  # some engines would lower it to a plain i
        found["İ"] = "İ".lower()
    if "ς" in text:  # a capital sigma has two lower cases
        found |= {"Σ": "σ", "ς": "σ"}
    return found


def swapped(word: str, letters: dict[str, str]) -> str:
    return "".join(letters.get(letter, letter) for letter in word)
