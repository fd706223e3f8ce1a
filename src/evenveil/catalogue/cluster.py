"""Clustering."""

from evenveil.catalogue.shorthand import entries

DEFAULT_CLUSTERER = "fair-k-means"
DEFAULT_PRIVATE_CLUSTERER = "private-fair-k-means"

_ROWS = "(epsilon, delta)-DP or pure DP for a row or a person; labels are not covered"
_DEEP = "evenveil.deep:DeepFairClustering"
_KINDS = {
    _DEEP: ("deep_fair_clustering", "none"),
    "FairKMeans": ("fair_k_means", "none"),
    "FairletClustering": ("fairlet_clustering", "none"),
    "AntidoteKMeans": ("antidote_k_means", "none"),
    "SociallyFairKMeans": ("socially_fair_k_means", "none"),
    "BalancedKMeans": ("balanced_k_means", "none"),
    "FairSpectralClustering": ("fair_spectral_clustering", "none"),
    "ProportionalClustering": ("proportional_clustering", "none"),
    "FuzzyKMeans": ("fuzzy_k_means", "none"),
    "PrivateKMeans": ("private_k_means", _ROWS),
    "PrivateSubspaceClustering": ("private_subspace_clustering", _ROWS),
    "PrivateCorrelationClustering": ("private_correlation_clustering", "pure DP for an edge"),
}
_entry = entries("clustering", "evenveil.cluster", _KINDS)

METHODS = (
    _entry(
        DEFAULT_CLUSTERER,
        "FairKMeans",
        "Bera 2019, Esmaeili 2020",
        "Bounds each group's share of each cluster, for known or probable groups.",
    ),
    _entry(
        "fair-k-median",
        "FairKMeans",
        "Bera 2019",
        "The same bounds, for the sum of distances.",
        objective="median",
    ),
    _entry(
        "fair-k-center",
        "FairKMeans",
        "Ahmadian 2019, Harb 2020",
        "The same bounds, for the largest distance.",
        objective="center",
    ),
    _entry(
        "bounded-cost-clustering",
        "FairKMeans",
        "after Esmaeili 2021",
        "The fairest clustering within a cap on the cost.",
        tolerance=0.0,
        max_cost=1.05,
    ),
    _entry(
        "tree-fairlets",
        "FairletClustering",
        "after Backurs 2019",
        "Clusters small balanced sets, found in near-linear time.",
    ),
    _entry(
        "exact-fairlets",
        "FairletClustering",
        "Chierichetti 2017",
        "Clusters the cheapest small balanced sets.",
        method="exact",
        objective="median",
    ),
    _entry(
        "fair-hierarchy",
        "FairletClustering",
        "after Ahmadian 2020",
        "A hierarchy that is balanced at every level.",
        linkage="average",
    ),
    _entry(
        "antidote-search",
        "AntidoteKMeans",
        "after Chhabra 2022",
        "Searches for added points that make plain k-means fairer.",
    ),
    _entry(
        "antidote-convex",
        "AntidoteKMeans",
        "after Chhabra 2022",
        "Solves for added points that make plain k-means socially fair.",
        method="convex",
    ),
    _entry(
        "socially-fair-k-means",
        "SociallyFairKMeans",
        "Ghadiri 2021",
        "Places the centres to lower the worst group's cost.",
    ),
    _entry(
        "rawlsian-k-means",
        "SociallyFairKMeans",
        "after Simoes 2022",
        "Moves single rows to lower the worst group's cost.",
        method="moves",
    ),
    _entry(
        "variational-fair-clustering",
        "BalancedKMeans",
        "after Ziko 2021",
        "Adds the divergence from the overall mix to the cost.",
    ),
    _entry(
        "alternating-swaps",
        "BalancedKMeans",
        "after Liu 2023",
        "Alternates k-means steps with swaps that raise balance.",
        method="swaps",
    ),
    _entry(
        "fair-spectral-clustering",
        "FairSpectralClustering",
        "Kleindessner 2019",
        "Cuts a graph along directions that are uncorrelated with the groups.",
    ),
    _entry(
        "local-capture",
        "ProportionalClustering",
        "Chen 2019",
        "Swaps centres until no large coalition has a complaint.",
    ),
    _entry(
        "greedy-capture",
        "ProportionalClustering",
        "Chen 2019",
        "Grows balls, and is proportional within a factor of 2.42.",
        method="greedy",
    ),
    _entry(
        "fuzzy-k-means",
        "FuzzyKMeans",
        "after Anderson 2020, Dwork 2012",
        "Soft assignments that are alike for rows that are close.",
    ),
    _entry(
        "deep-adversarial-clustering",
        _DEEP,
        "after Li 2020",
        "Hides the group from an adversary that sees the soft assignment.",
        penalty="adversary",
    ),
    _entry(
        "deep-balanced-clustering",
        _DEEP,
        "after Zhang 2021",
        "Pulls deep clusters towards the nearest balanced assignment.",
    ),
    _entry(
        "deep-sinkhorn-clustering",
        _DEEP,
        "after Chai n.d.",
        "Aligns the groups' laws of soft assignments.",
        penalty="sinkhorn",
    ),
    _entry(
        DEFAULT_PRIVATE_CLUSTERER,
        "PrivateKMeans",
        "after Su 2016, Bera 2019",
        "Clusters a private synopsis, groups included, within bounds on their shares.",
    ),
    _entry(
        "private-social-k-means",
        "PrivateKMeans",
        "after Su 2016, Ghadiri 2021",
        "Private centres that lower the worst group's cost.",
        fairness="social",
    ),
    _entry(
        "private-grid-k-means",
        "PrivateKMeans",
        "after Su 2016",
        "Clusters noisy counts on a uniform grid.",
        method="grid",
        fairness=None,
    ),
    _entry(
        "private-lloyd",
        "PrivateKMeans",
        "after Blum 2005, Su 2016",
        "Lloyd's steps with noisy sums.",
        method="lloyd",
        fairness=None,
    ),
    _entry(
        "private-sampled-k-means",
        "PrivateKMeans",
        "Blocki 2021",
        "Private k-means on a secret sample.",
        sampling_rate=0.5,
        fairness=None,
    ),
    _entry(
        "private-sampled-k-median",
        "PrivateKMeans",
        "Blocki 2021",
        "Private k-median on a secret sample.",
        sampling_rate=0.5,
        objective="median",
        fairness=None,
    ),
    _entry(
        "private-subspace-clustering",
        "PrivateSubspaceClustering",
        "after Wang 2015",
        "Fits a subspace to each cluster from noisy second moments.",
    ),
    _entry(
        "private-correlation-clustering",
        "PrivateCorrelationClustering",
        "after Bun 2021",
        "Clusters a synthetic graph that hides each edge.",
    ),
)
