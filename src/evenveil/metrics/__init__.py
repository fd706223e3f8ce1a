"""Fairness notions. `evenveil.audit` reports those of groups; these are the rest, and its parts."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
