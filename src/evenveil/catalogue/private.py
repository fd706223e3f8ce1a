"""Mechanisms, private learners, and methods that are private and fair in one step."""

from typing import Any

from evenveil.catalogue.method import Method, Protects

_ROWS = "epsilon-DP at delta = 0, else (epsilon, delta)-DP, for a row"
_PURE = f"{_ROWS} or a person"
_GAUSSIAN = "(epsilon, delta)-DP for a row or a person"
_STATED = "epsilon-DP, given the stated sensitivity"
_LOCAL = "epsilon-DP for the sensitive column only"
_KINDS = {
    "PrivateLogisticRegression": "private_logistic_regression",
    "PrivateLinearRegression": "private_linear_regression",
    "PrivateSVM": "private_svm",
    "PrivateForest": "private_forest",
    "PrivateBoostedTrees": "private_boosted_trees",
    "PrivateNaiveBayes": "private_naive_bayes",
    "PrivateScorecardClassifier": "private_scorecard_classifier",
    "PrivateScorecardRegressor": "private_scorecard_regressor",
    "PrivateSVDD": "private_svdd",
    "PrivateSVDDClassifier": "private_svdd_classifier",
    "PrivatePCA": "private_pca",
    "PrivateScaler": "private_scaler",
    "PrivateEncoder": "private_encoder",
    "PrivateFairLogisticRegression": "private_fair_logistic_regression",
    "ResponseThresholds": "response_thresholds",
    "SemiPrivateClassifier": "semi_private_classifier",
    "FairMapping": "fair_mapping",
}


def _tool(name: str, papers: str, guarantee: str, summary: str) -> Method:
    home = f"evenveil.privacy:{name.replace('-', '_')}"
    return Method(
        name, "mechanisms", home, tuple(papers.split(", ")), guarantee, "reproduces", summary
    )


def _learner(
    name: str,
    attribute: str,
    papers: str,
    summary: str,
    guarantee: str = _PURE,
    trainable: bool = True,
    **settings: Any,
) -> Method:
    home, cited, kind = f"evenveil.models:{attribute}", tuple(papers.split(", ")), _KINDS[attribute]
    area = "private learning"
    return Method(name, area, home, cited, guarantee, "after", summary, trainable, kind, settings)


def _both(
    name: str,
    attribute: str,
    papers: str,
    summary: str,
    guarantee: str,
    protects: Protects = Protects.UNIT,
    **settings: Any,
) -> Method:
    home = f"evenveil.mitigation:{attribute}"
    cited, kind, area = tuple(papers.split(", ")), _KINDS.get(attribute), "private and fair"
    trainable = kind is not None and guarantee != "none"
    return Method(
        name,
        area,
        home,
        cited,
        guarantee,
        "after",
        summary,
        trainable,
        kind,
        settings,
        protects=protects,
    )


METHODS = (
    _tool(
        "laplace", "Dwork 2006", _STATED, "Exact discrete Laplace noise on a number or an array."
    ),
    _tool("bounded-laplace", "Holohan 2018", _STATED, "Laplace noise that stays within bounds."),
    _tool(
        "gaussian",
        "Balle 2018",
        "(epsilon, delta)-DP, given the stated sensitivity",
        "Gaussian noise, calibrated exactly at any epsilon.",
    ),
    _tool("exponential", "McSherry 2007", _STATED, "Pick one of a public list of candidates."),
    _tool("randomized-response", "Warner 1965", _LOCAL, "Randomise each person's own answer."),
    _tool("functional-mechanism", "Zhang 2012", _ROWS, "Minimise a loss with noisy coefficients."),
    _tool("count", "Dwork 2006", _PURE, "The number of values in a column."),
    _tool("sum", "Dwork 2006", _PURE, "The sum of a column, within given or discovered bounds."),
    _tool("mean", "Dwork 2006", _PURE, "The mean of a column, over a noisy count."),
    _tool("variance", "Dwork 2006", _PURE, "The variance of a column, from noisy moments."),
    _tool("quantile", "Smith 2011", _PURE, "Quantiles, by the exponential mechanism on a grid."),
    _tool("histogram", "Dwork 2006", _PURE, "Counts by category or by bin."),
    _tool(
        "sgd-epsilon",
        "Abadi 2016, Koskela 2020, Doroshenko 2022",
        "none",
        "The epsilon of DP-SGD on Poisson samples; sgd_noise_multiplier inverts it.",
    ),
    _tool("group-privacy", "Dwork 2006", "none", "What a guarantee says of several units at once."),
    _tool("subsampled-privacy", "Balle 2018", "none", "What a secret sample adds to a guarantee."),
    _tool(
        "convert-neighbours", "Dwork 2006", "none", "A guarantee under another neighbour relation."
    ),
    _tool("attacker-recall", "Kairouz 2015", "none", "Epsilon as the best attacker's success."),
    _tool(
        "lipschitz-epsilon",
        "Dwork 2012, Fioretto 2022",
        "none",
        "Differential privacy, checked as individual fairness over databases.",
    ),
    _learner(
        "private-logistic-regression",
        "PrivateLogisticRegression",
        "Chaudhuri 2011, Abadi 2016",
        "Logistic regression by noisy descent, or at delta = 0 by objective perturbation.",
    ),
    _learner(
        "objective-perturbation",
        "PrivateLogisticRegression",
        "Chaudhuri 2011, Iyengar 2019",
        "Logistic regression on a randomly tilted loss.",
        method="objective",
    ),
    _learner(
        "output-perturbation",
        "PrivateLogisticRegression",
        "Chaudhuri 2011",
        "Logistic regression with noise on the weights.",
        method="output",
    ),
    _learner(
        "private-linear-regression",
        "PrivateLinearRegression",
        "Dwork 2014",
        "Least squares from noisy second moments.",
        trainable=False,
    ),
    _learner(
        "projected-regression",
        "PrivateLinearRegression",
        "Sheffet 2019",
        "Least squares from a random projection of the second moments.",
        _GAUSSIAN,
        False,
        method="projection",
    ),
    _learner(
        "preconditioned-regression",
        "PrivateLinearRegression",
        "Milionis 2022",
        "Least squares on rows whitened by earlier private moments.",
        trainable=False,
        method="preconditioned",
    ),
    _learner(
        "private-svm",
        "PrivateSVM",
        "Chaudhuri 2011",
        "A support vector machine on random features, by objective perturbation.",
    ),
    _learner(
        "output-perturbed-svm",
        "PrivateSVM",
        "Rubinstein 2009",
        "A support vector machine on random features, with noise on the weights.",
        method="output",
    ),
    _learner(
        "private-forest",
        "PrivateForest",
        "Patil 2014, Fletcher 2015, Hou 2019",
        "Trees with Gini splits picked by the exponential mechanism.",
    ),
    _learner(
        "private-tree",
        "PrivateForest",
        "Friedman 2010",
        "One tree with private Gini splits.",
        n_estimators=1,
        max_features=1.0,
    ),
    _learner(
        "depth-weighted-forest",
        "PrivateForest",
        "Liu 2018",
        "A Gini forest whose deeper levels get more of the budget.",
        depth_growth=1.4,
    ),
    _learner(
        "random-split-forest",
        "PrivateForest",
        "Fletcher 2017",
        "Random trees on disjoint rows, with a private majority label in each leaf.",
        splitter="random",
        disjoint=True,
        leaves="vote",
    ),
    _learner(
        "private-boosted-trees",
        "PrivateBoostedTrees",
        "Friedman 2001, Maddock 2022",
        "Gradient boosting with private splits and noisy Newton steps.",
    ),
    _learner(
        "private-naive-bayes",
        "PrivateNaiveBayes",
        "Vaidya 2013",
        "Naive Bayes from one noisy histogram for each column.",
    ),
    _learner(
        "private-scorecard",
        "PrivateScorecardClassifier",
        "Abadi 2016, Lou 2013",
        "The scorecard with no fairness rule, for any number of classes.",
        _GAUSSIAN,
    ),
    _learner(
        "private-scorecard-regression",
        "PrivateScorecardRegressor",
        "Abadi 2016, Lou 2013",
        "The scorecard for a numeric target.",
        _GAUSSIAN,
        False,
    ),
    _learner(
        "private-svdd",
        "PrivateSVDD",
        "Tax 2004, Park 2023",
        "Anomalies, as rows outside a private ball in random features.",
        trainable=False,
    ),
    _learner(
        "private-svdd-classifier",
        "PrivateSVDDClassifier",
        "Park 2023",
        "The peaks of a private support function, labelled by noisy counts.",
    ),
    _learner(
        "private-pca",
        "PrivatePCA",
        "Dwork 2014",
        "Principal components of a noisy covariance.",
        trainable=False,
    ),
    _learner(
        "private-scaler",
        "PrivateScaler",
        "Dwork 2006",
        "Standardise numbers by noisy means and deviations.",
        trainable=False,
    ),
    _learner(
        "private-encoder",
        "PrivateEncoder",
        "Wilkins 2022",
        "Turn a raw table into numbers, with ranges and categories found privately.",
        trainable=False,
    ),
    _both(
        "dp-fermi",
        "PrivateFairLogisticRegression",
        "Lowy 2022",
        "Noisy descent and ascent on the loss plus a chi-squared dependence on the group.",
        _GAUSSIAN,
    ),
    _both(
        "dp-fermi-attribute",
        "PrivateFairLogisticRegression",
        "Lowy 2022",
        "Descent on the loss plus a chi-squared dependence, with noise only on the latter.",
        "(epsilon, delta)-DP for the sensitive column only",
        Protects.SENSITIVE,
        protect="sensitive",
    ),
    _both(
        "functional-fair-regression",
        "PrivateFairLogisticRegression",
        "Xu 2019, Zhang 2012",
        "A noisy quadratic logistic loss, minimised with the groups' mean scores equal.",
        _PURE,
        method="functional",
    ),
    _both(
        "response-thresholds",
        "ResponseThresholds",
        "Warner 1965, Mozannar 2020",
        "Fair thresholds from groups given by randomised response.",
        _LOCAL,
        Protects.SENSITIVE,
    ),
    _both(
        "semi-private-classifier",
        "SemiPrivateClassifier",
        "Chen 2022",
        "A fair linear model from many randomised groups and a few true ones.",
        _LOCAL,
        Protects.SENSITIVE,
    ),
    _both(
        "private-selection",
        "select",
        "Khalili 2021",
        "Fill m places by the exponential mechanism; plan_selection finds a fair epsilon.",
        "epsilon-DP for each applicant's score",
    ),
    _both(
        "fair-mapping",
        "FairMapping",
        "Jin 2022",
        "A random code that keeps the label, and hides a private column and the group.",
        "none",
    ),
    Method(
        "response-audit",
        "private and fair",
        "evenveil:audit_responses",
        ("Warner 1965",),
        _LOCAL,
        "after",
        "An audit from groups given by randomised response, corrected for it.",
    ),
)
