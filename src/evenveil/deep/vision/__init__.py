"""Fair models of images. None has an ε."""

from evenveil._base import require

require("torch", "torch")
