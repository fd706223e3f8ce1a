"""Learning from few labels, on tables and graphs."""

from evenveil.catalogue.shorthand import entries

_ROWS = "(epsilon, delta)-DP or pure DP for a row or a person"
_table = entries(
    "semi-supervised",
    "evenveil.semisupervised",
    {
        "FairSelfTraining": ("fair_self_training", "none"),
        "FairSemiSupervisedLogistic": ("fair_semi_supervised_logistic", "none"),
        "FairLabelPropagation": ("fair_label_propagation", "none"),
        "PrivateSemiSupervisedLogistic": ("private_semi_supervised_logistic", _ROWS),
        "PrivateSemiSupervisedForest": ("private_semi_supervised_forest", _ROWS),
        "evenveil.metrics:benefit_ratio": (None, "none"),
    },
)
_graph = entries(
    "graphs",
    "evenveil.graph",
    {
        "FairNodeEmbedding": ("fair_node_embedding", "none"),
        "FairNodeClassifier": ("fair_node_classifier", "none"),
        "PrivateNodeClassifier": (
            "private_node_classifier",
            "(epsilon, delta)-DP or pure DP for an edge",
        ),
        "link_stealing": (None, "none"),
        "link_parity": (None, "none"),
    },
)

METHODS = (
    _table(
        "fair-self-training",
        "FairSelfTraining",
        "after Zhang 2020",
        "Guesses the missing labels, resamples them evenly, and votes.",
    ),
    _table(
        "entropy-regularisation",
        "FairSemiSupervisedLogistic",
        "after Grandvalet 2004, Kamishima 2012",
        "Puts the unlabelled rows in the objective, and in a fairness penalty.",
    ),
    _table(
        "unlabelled-features",
        "FairSemiSupervisedLogistic",
        "after Van Engelen 2020",
        "Learns from the principal components of all the rows.",
        method="features",
    ),
    _table(
        "fair-label-propagation",
        "FairLabelPropagation",
        "after Zhou 2004",
        "Spreads labels over a sparse graph, and levels the selection rates.",
    ),
    _table(
        "benefit-ratio",
        "evenveil.metrics:benefit_ratio",
        "Zhu 2021",
        "Each group's gain from unlabelled rows, as a share of that from labels.",
    ),
    _table(
        "private-transferred-features",
        "PrivateSemiSupervisedLogistic",
        "after Niinimäki 2019",
        "A private head on features from unlabelled rows.",
    ),
    _table(
        "private-semi-supervised-objective",
        "PrivateSemiSupervisedLogistic",
        "after Long 2017",
        "Perturbs an objective that public rows smooth.",
        method="objective",
    ),
    _table(
        "private-semi-supervised-output",
        "PrivateSemiSupervisedLogistic",
        "after Long 2017",
        "Perturbs the minimiser of that objective.",
        method="output",
    ),
    _table(
        "private-class-prior",
        "PrivateSemiSupervisedLogistic",
        "after Pham 2018",
        "Releases the classes' means; public rows and a known prior give the rest.",
        method="prior",
    ),
    _table(
        "private-semi-supervised-trees",
        "PrivateSemiSupervisedForest",
        "after Jagannathan 2013",
        "Private random trees, refined on public unlabelled rows.",
    ),
    _graph(
        "crosswalk",
        "FairNodeEmbedding",
        "Khajehnejad 2022",
        "Embeds walks that cross and approach the groups' boundaries.",
    ),
    _graph(
        "fairwalk",
        "FairNodeEmbedding",
        "Rahman 2019",
        "Embeds walks that pick evenly among the neighbours' groups.",
        method="fairwalk",
    ),
    _graph(
        "node2vec",
        "FairNodeEmbedding",
        "Grover 2016",
        "Embeds group-blind walks.",
        method="node2vec",
    ),
    _graph(
        "fair-graph-autoencoder",
        "FairNodeEmbedding",
        "after Fan 2021",
        "Gives every neighbouring group the same influence on a node.",
        method="autoencoder",
    ),
    _graph(
        "unbiased-graph-embedding",
        "FairNodeEmbedding",
        "after Wang 2022",
        "Holds the mean link score of each pair of groups alike.",
        method="unbiased",
    ),
    _graph(
        "compositional-filters",
        "FairNodeEmbedding",
        "Bose 2019",
        "Learns a filter for each sensitive column, to combine at will.",
        method="filters",
    ),
    _graph(
        "fair-gnn",
        "FairNodeClassifier",
        "after Dai 2021",
        "Estimates unknown groups, and hides them from an adversary.",
    ),
    _graph(
        "nifty",
        "FairNodeClassifier",
        "after Agarwal 2021",
        "Keeps a node's code stable under counterfactual and noisy views.",
        method="counterfactual",
    ),
    _graph(
        "individually-fair-nodes",
        "FairNodeClassifier",
        "after Kang 2020, Zhang 2023",
        "Gives similar nodes similar outputs.",
        method="individual",
    ),
    _graph(
        "edge-private-classifier",
        "PrivateNodeClassifier",
        "after Sajadmanesh 2023",
        "Classifies nodes, fairly too, from noisy sums over neighbours.",
    ),
    _graph(
        "link-stealing",
        "link_stealing",
        "after He 2021, Zhang 2023",
        "Guesses edges from the similarity of outputs.",
    ),
    _graph(
        "link-parity",
        "link_parity",
        "after Rahman 2019",
        "Compares links recommended within and across groups.",
    ),
)
