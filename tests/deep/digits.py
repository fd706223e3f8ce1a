"""The benchmark's MNIST, loaded by path, since Opacus installs a package called benchmarks."""

import runpy
from pathlib import Path

_FOUND = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "deep_fairness.py")
RARE, digits, fitted, thinned = (_FOUND[name] for name in ("RARE", "digits", "fitted", "thinned"))
