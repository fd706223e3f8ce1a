"""Synthetic tables, population counts, patterns, and what is decided from them."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.release.anonymous import anonymous_patterns
    from evenveil.release.decisions import allocate, study_allocation
    from evenveil.release.patterns import top_patterns
    from evenveil.release.populations import release_counts, split_budget
    from evenveil.release.synthesis.table import synthesize

__all__ = [
    "allocate",
    "anonymous_patterns",
    "release_counts",
    "split_budget",
    "study_allocation",
    "synthesize",
    "top_patterns",
]

_HOMES = {
    "anonymous": ("anonymous_patterns",),
    "decisions": ("allocate", "study_allocation"),
    "patterns": ("top_patterns",),
    "populations": ("release_counts", "split_budget"),
    "synthesis.table": ("synthesize",),
}
__getattr__ = lazy(__name__, _HOMES)
