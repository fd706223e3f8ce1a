"""Fair models of images. None has an ε."""

from evenveil._base.extras import require

require("torch", "torch")
