"""What a model's outputs give away. `evenveil.attack` runs all of these, and trains for them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
