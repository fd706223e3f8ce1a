"""Synthetic tables, population counts, patterns, and what is decided from them."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
