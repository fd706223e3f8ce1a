"""Compare methods over a grid of ε and tolerances. The figures are exact, so not private."""

from evenveil.tasks.compare.grid import Grid
from evenveil.tasks.compare.run import compare_file

__all__ = ["Grid", "compare_file"]
