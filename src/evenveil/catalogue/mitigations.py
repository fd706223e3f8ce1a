"""Mitigations before, during and after training."""

from typing import Any

from evenveil.catalogue.method import Method

_IF_GIVEN = "(epsilon, delta)-DP for a row or a person if given an epsilon; otherwise none"
_PARITY, _ODDS = "demographic_parity", "equalized_odds"
_CHAIN = "evenveil.mitigation.preprocessing.chain:with_classifier"

_KINDS = {
    "AdaptiveReweighing": "adaptive_reweighing",
    "CalibratedOdds": "calibrated_odds",
    "CorrelationRemover": "correlation_remover",
    "CounterfactualClassifier": "counterfactual_classifier",
    "FairAutoencoder": "fair_autoencoder",
    "FairBoosting": "fair_boosting",
    "FairLogisticRegression": "fair_logistic_regression",
    "FairNetwork": "fair_network",
    "FairPolynomial": "fair_polynomial",
    "FairPrototypes": "fair_prototypes",
    "FairReduction": "fair_reduction",
    "FairRegions": "fair_regions",
    "FairRegression": "fair_regression",
    "FairThresholds": "fair_thresholds",
    "FairTree": "fair_tree",
    "GroupCalibrator": "group_calibrator",
    "ImpactRemover": "impact_remover",
    "IndividualDebiasing": "individual_debiasing",
    "MultiaccuracyBoost": "multiaccuracy_boost",
    "NeighbourSmoothing": "neighbour_smoothing",
    "RejectOption": "reject_option",
    "Relabelling": "relabelling",
    "Reweighing": "reweighing",
    "TwoStepClassifier": "two_step_classifier",
}
_PRIVATE = {"CalibratedOdds", "FairThresholds", "GroupCalibrator", "ImpactRemover"}
_PRIVATE |= {"RejectOption", "Reweighing"}
_TRANSFORMERS = {"CorrelationRemover", "FairAutoencoder", "FairPrototypes", "ImpactRemover"}
_DEEP = {"FairAutoencoder", "FairNetwork"}


def _stage(area: str, *rows: tuple[Any, ...]) -> list[Method]:
    """A row is: name, class, papers, summary, and perhaps a dict of settings and `notion`.

    The papers start with "after" where the code departs from them.
    """
    methods = []
    for name, made, papers, summary, *rest in rows:
        settings = dict(*rest)
        notion, cited = settings.pop("notion", None), papers.removeprefix("after ")
        method = Method(
            name,
            area,
            f"evenveil.{'deep' if made in _DEEP else 'mitigation'}:{made}",
            tuple(filter(None, cited.split(", "))),
            _IF_GIVEN if made in _PRIVATE else "none",
            "reproduces" if cited == papers else "after",
            summary,
            trainable=made != "FairRegression",
            kind=_KINDS[made],
            settings=settings,
            builder=_CHAIN if made in _TRANSFORMERS else None,
            notion=notion,
        )
        methods.append(method)
    return methods


# fmt: off
_BEFORE = _stage(
    "pre-processing",
    ("reweighing", "Reweighing", "Kamiran 2012",
     "Weights the rows so that the label is independent of the group.", {"notion": _PARITY}),
    ("massaging", "Relabelling", "Kamiran 2012",
     "Flips borderline training labels until the groups' shares match.",
     {"method": "massaging", "group_blind": False, "notion": _PARITY}),
    ("situation-testing", "Relabelling", "Luong 2011",
     "Relabels rows whose neighbours in the best-off group fared better.",
     {"method": "situation_testing", "notion": _PARITY}),
    ("impact-remover", "ImpactRemover", "Feldman 2015",
     "Gives each numeric column the same distribution in every group.", {"notion": _PARITY}),
    ("correlation-remover", "CorrelationRemover", "after Weerts 2023",
     "Takes from each feature its linear fit on the sensitive columns.", {"notion": _PARITY}),
    ("fair-representations", "FairPrototypes", "after Zemel 2013",
     "Describes rows by prototypes that all groups use alike.", {"notion": _PARITY}),
    ("fair-autoencoder", "FairAutoencoder", "after Louizos 2015",
     "A variational autoencoder whose code tells of the label and not of the group.",
     {"notion": _PARITY}),
    ("counterfactual-classifier", "CounterfactualClassifier", "Kusner 2017",
     "Decides from what a causal graph says would not change with the group."),
)
_DURING = _stage(
    "in-processing",
    ("prejudice-remover", "FairLogisticRegression", "after Kamishima 2012",
     "Logistic regression that pays for the mutual information of decision and group.",
     {"penalty": "prejudice", "group_blind": False}),
    ("error-rate-penalty", "FairLogisticRegression", "Bechavod 2017",
     "Logistic regression that pays for gaps in the mean margin of each label.",
     {"penalty": "margins", "fairness": _ODDS}),
    ("covariance-constraint", "FairLogisticRegression", "Zafar 2017b",
     "Logistic regression with a bound on the covariance of group and margin.",
     {"penalty": "covariance"}),
    ("mistreatment-constraint", "FairLogisticRegression", "after Zafar 2017a",
     "Logistic regression with a bound on the covariance of group and depth of mistakes.",
     {"penalty": "covariance", "fairness": _ODDS}),
    ("privileged-information", "FairLogisticRegression", "after Quadrianto 2017",
     "Learns from a teacher that sees the group, and matches the groups' scores.",
     {"penalty": "privileged"}),
    ("fair-regression", "FairRegression", "Berk 2017",
     "Ridge regression that pays for treating like targets differently across groups."),
    ("two-step-odds", "TwoStepClassifier", "after Woodworth 2017",
     "Constrained training on half the rows, and thresholds from the other half."),
    ("fair-tree", "FairTree", "after Kamiran 2010",
     "A decision tree whose splits weigh the group and whose leaves are relabelled."),
    ("adaptive-reweighing", "AdaptiveReweighing", "after Krasanakis 2018",
     "Refits any model with weights that follow each row's error and group."),
    ("adafair", "FairBoosting", "after Iosifidis 2019",
     "Boosting that weighs up the mistakes of the group that is treated worse so far."),
    ("exponentiated-gradient", "FairReduction", "after Agarwal 2018",
     "The most accurate fair mixture of cost-sensitive fits of any model."),
    ("adversarial-debiasing", "FairNetwork", "after Zhang 2018",
     "A network that keeps an adversary from telling the group from its score.",
     {"method": "adversary"}),
    ("fair-batch", "FairNetwork", "after Roh 2020",
     "A network whose batches hold more of the groups and labels that are behind.",
     {"method": "batches"}),
    ("adversarial-reweighting", "FairNetwork", "Lahoti 2020",
     "A network whose adversary weighs up rows of high loss, with no group labels.",
     {"method": "reweighting"}),
)
_AFTER = _stage(
    "post-processing",
    ("fair-thresholds", "FairThresholds", "Hardt 2016, Menon 2017, Corbett-Davies 2017",
     "The best threshold for each group, with costs, a selection budget and a floor."),
    ("reject-option", "RejectOption", "Kamiran 2012",
     "Decides the doubtful rows in favour of the worse-off groups."),
    ("platt-calibration", "GroupCalibrator", "Platt 1999",
     "A logistic curve from score to probability for each group.", {"method": "platt"}),
    ("binning-calibration", "GroupCalibrator", "Zadrozny 2001",
     "Each group's share of positive labels in each bin of scores.", {"method": "binning"}),
    ("isotonic-calibration", "GroupCalibrator", "Zadrozny 2002",
     "The best rising map from score to probability for each group.", {"method": "isotonic"}),
    ("calibrated-odds", "CalibratedOdds", "Pleiss 2017",
     "Equalises one cost of errors and keeps calibration, by withholding some scores."),
    ("fair-polynomial", "FairPolynomial", "Shaham 2022",
     "Scores as a polynomial of place whose slope is bounded."),
    ("fair-regions", "FairRegions", "after Shaham 2023",
     "Divides the map so that miscalibration is even, and calibrates each region."),
    ("laplacian-smoothing", "NeighbourSmoothing", "after Petersen 2021",
     "Pulls each score towards those of similar rows, on a sparse graph."),
    ("multiaccuracy-boost", "MultiaccuracyBoost", "after Kim 2019",
     "Corrects the scores in every subgroup where a simple auditor finds them off."),
    ("individual-debiasing", "IndividualDebiasing", "after Lohia 2019",
     "Closes a group gap by correcting the rows that are themselves treated differently."),
)
# fmt: on

METHODS = (
    *_BEFORE,
    *_DURING,
    *_AFTER,
    Method(
        "private-search",
        "pipelines",
        "evenveil:PrivateSearch",
        ("Chaudhuri 2011", "McSherry 2007"),
        "(epsilon, delta)-DP for a row or a person",
        "after",
        "Tunes a private model on a grid, within one stated budget.",
        kind="private_search",
    ),
    Method(
        "public-model",
        "pipelines",
        "evenveil:PublicModel",
        ("Dwork 2006",),
        "none",
        "after",
        "Declares that a fitted step saw no private row, so that it costs no privacy.",
        kind="public_model",
    ),
)
