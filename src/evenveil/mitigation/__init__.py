"""Ways to make a model fair: before it learns, while it learns, or after."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
