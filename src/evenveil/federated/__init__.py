"""Training over sites that show their rows to nobody, in one process or through Flower."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
