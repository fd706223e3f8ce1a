"""Private training of any torch module. Importing anything from here loads torch."""

from evenveil._base import require

require("torch", "torch")
