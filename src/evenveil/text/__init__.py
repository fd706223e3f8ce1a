"""Private and fair work with language models from Hugging Face, loaded by name or folder."""

from evenveil._base.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
