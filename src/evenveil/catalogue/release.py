"""Private releases."""

from evenveil.catalogue.shorthand import entries

_ROWS = "(epsilon, delta)-DP for a row or a person"
_entry = entries(
    "release",
    "evenveil.release",
    {
        "synthesize": (None, _ROWS),
        "release_counts": (None, "pure DP or (epsilon, delta)-DP for one who is counted"),
        "top_patterns": (None, _ROWS),
        "anonymous_patterns": (None, "none"),
        "allocate": (None, "that of the counts"),
        "study_allocation": (None, "none"),
    },
)

METHODS = (
    _entry(
        "marginal-synthesis",
        "synthesize",
        "after McKenna 2022, McKenna 2019, Bhanot 2021",
        "A synthetic table from adaptively chosen marginals, with each subgroup's representation.",
    ),
    _entry(
        "merged-histogram",
        "release_counts",
        "after Xu 2013",
        "Merges neighbouring noisy bins that differ little.",
        method="merged",
    ),
    _entry(
        "consistent-tree",
        "release_counts",
        "after Hay 2010, Cormode 2012",
        "Range counts from nested blocks, reconciled.",
        method="tree",
    ),
    _entry(
        "wavelet-counts",
        "release_counts",
        "Xiao 2010",
        "Range counts from noisy Haar coefficients.",
        method="wavelet",
    ),
    _entry(
        "location-histogram",
        "release_counts",
        "after Shaham 2021",
        "Cuts a map into regions of even density.",
        method="regions",
    ),
    _entry(
        "fourier-series",
        "release_counts",
        "Rastogi 2010",
        "A time series from its noisy low frequencies.",
        method="fourier",
    ),
    _entry(
        "safe-allocation",
        "allocate",
        "after Pujol 2020",
        "Funds or benefits with a margin that makes a shortfall unlikely.",
    ),
    _entry(
        "allocation-study",
        "study_allocation",
        "after Pujol 2020, O'Hare 2019",
        "Who gains and loses when noisy counts decide.",
    ),
    _entry(
        "private-top-patterns",
        "top_patterns",
        "after Bhaskar 2010",
        "The commonest patterns, by the exponential mechanism.",
    ),
    _entry(
        "anonymous-patterns",
        "anonymous_patterns",
        "Hajian 2015",
        "Patterns that are k-anonymous and show no discrimination.",
    ),
)
