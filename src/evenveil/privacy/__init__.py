"""Mechanisms, statistics and accounting. The only package that draws privacy noise."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
