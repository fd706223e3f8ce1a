"""Private learners. Each takes a raw table, and states one guarantee for all that it learned."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
