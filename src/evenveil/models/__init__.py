"""Private learners. Each takes a raw table, and states one guarantee for all that it learned."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
