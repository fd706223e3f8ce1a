"""Private and fair work with language models from Hugging Face, loaded by name or folder."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
