"""Auditing, deciding and learning on data that stays encrypted."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
