"""Machine learning that is private and fair at once."""

import lazy_loader

from evenveil._base.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
