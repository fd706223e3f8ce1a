"""Training over sites that show their rows to nobody, in one process or through Flower."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
