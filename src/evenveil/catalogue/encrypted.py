"""Scoring and learning on ciphertexts."""

from evenveil.catalogue.shorthand import entries

_CLASSES = (
    "ActionValues KMeans LinearRegression LogisticRegression PCA Propagation Recommender "
    "Scorecard Scoring Thresholds Trees"
)
_entry = entries(
    "encrypted",
    "evenveil.encrypted",
    {f"Encrypted{name}": (None, "encryption, with no ε") for name in _CLASSES.split()},
)

METHODS = (
    _entry(
        "encrypted-thresholds",
        "EncryptedThresholds",
        "after Hardt 2016",
        "A threshold for each group, from counts of encrypted groups.",
    ),
    _entry(
        "encrypted-logistic-regression",
        "EncryptedLogisticRegression",
        "after Kim 2018, Chen 2018",
        "Trained on ciphertexts, with a polynomial sigmoid and a fairness penalty.",
    ),
    _entry(
        "encrypted-linear-scoring",
        "EncryptedScoring",
        "after Cheon 2017",
        "A linear model scores encrypted rows, with a ciphertext for each column.",
    ),
    _entry(
        "encrypted-network-scoring",
        "EncryptedScoring",
        "after Hong 2022",
        "A network with one hidden layer scores encrypted rows, with polynomial activations.",
        degree=7,
    ),
    _entry(
        "encrypted-scorecard",
        "EncryptedScorecard",
        "after Cheon 2017",
        "A private scorecard scores the encrypted bins of a raw table.",
    ),
    _entry(
        "encrypted-trees",
        "EncryptedTrees",
        "after Cong 2022, Aloufi 2019",
        "Trees and forests of one owner or several score encrypted rows, with no interaction.",
    ),
    _entry(
        "encrypted-linear-regression",
        "EncryptedLinearRegression",
        "after Hall 2011",
        "Ridge regression on rows or columns of several owners; only the weights are revealed.",
    ),
    _entry(
        "encrypted-k-means",
        "EncryptedKMeans",
        "after Wu 2020, Catak 2020",
        "Lloyd's rounds on ciphertexts; only the last centres are revealed.",
    ),
    _entry(
        "encrypted-pca",
        "EncryptedPCA",
        "after Panda 2021",
        "The power method on an encrypted covariance.",
    ),
    _entry(
        "encrypted-label-propagation",
        "EncryptedPropagation",
        "after Arai 2011",
        "A graph's owner spreads labels that others have encrypted.",
    ),
    _entry(
        "encrypted-recommender",
        "EncryptedRecommender",
        "after Erkin 2012",
        "Mean ratings among similar users, from encrypted ratings.",
    ),
    _entry(
        "encrypted-q-learning",
        "EncryptedActionValues",
        "after Park 2020",
        "Q-learning updates of an encrypted table, the maximum included.",
    ),
    _entry(
        "encrypted-sarsa",
        "EncryptedActionValues",
        "after Suh 2021",
        "SARSA updates of an encrypted table.",
        rule="sarsa",
    ),
)
