"""Fairness notions. `evenveil.audit` reports those of groups; these are the rest, and its parts."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
