"""Machine learning that is private and fair at once."""

from evenveil._base.exports import attach
from evenveil._base.version import __version__ as __version__

__getattr__, __dir__, __all__ = attach(__name__, __file__)
