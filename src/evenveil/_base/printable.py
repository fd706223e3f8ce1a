"""Keep users' text from steering a terminal."""

import re

# Control characters, line and paragraph separators, and the marks that reorder text.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(line: str, instead: str = "\ufffd") -> str:
    return _STEERING.sub(instead, line)
