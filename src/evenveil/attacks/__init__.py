"""What a model's outputs give away. `evenveil.attack` runs all of these, and trains for them."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
