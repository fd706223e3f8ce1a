"""Audits of fairness."""

from evenveil.catalogue.method import Method

_OPTIONAL = "(epsilon, delta)-DP if given an epsilon; otherwise none"


def _audit(name: str, papers: tuple[str, ...], summary: str, guarantee: str = _OPTIONAL) -> Method:
    return Method(name, "audit", "evenveil:audit", papers, guarantee, "after", summary)


def _metric(name: str, function: str, papers: tuple[str, ...], summary: str) -> Method:
    return Method(name, "audit", f"evenveil.metrics:{function}", papers, "none", "after", summary)


METHODS = (
    _audit(
        "group-audit",
        ("Dwork 2012", "Hardt 2016", "Wilson 1927", "Newcombe 1998"),
        "Demographic parity, equal opportunity and equalized odds, with intervals and verdicts.",
    ),
    _audit(
        "predictive-parity",
        ("Chouldechova 2017",),
        "Whether a positive decision is right equally often in every group.",
    ),
    _audit(
        "calibration-by-group",
        ("Kleinberg 2016", "Pleiss 2017", "DeLong 1988"),
        "Reliability curves and AUC for each group.",
    ),
    _audit("accuracy-discrepancy", ("Sanyal 2022",), "Each group's error less the overall error."),
    _audit(
        "conditional-parity",
        ("Corbett-Davies 2017",),
        "Demographic parity within each stratum of control columns.",
    ),
    _audit(
        "subgroup-search",
        ("Kearns 2018",),
        "The worst-treated subgroups, corrected for the number of comparisons.",
    ),
    _audit(
        "bias-diagnosis",
        ("Campolo 2017",),
        "Base rates, representation, proxies and blanks by group; exact audits add shift.",
    ),
    _audit(
        "four-fifths-screen",
        ("Feldman 2015",),
        "Impact ratios in exact arithmetic; exact audits add the tables of Local Law 144.",
    ),
    _audit(
        "regression-audit",
        ("Agarwal 2019",),
        "Errors by group, and parity of predicted amounts at every cut-off.",
        "none",
    ),
    _metric(
        "individual-fairness",
        "lipschitz_violations",
        ("Dwork 2012",),
        "The pairs whose scores differ by more than their distance allows.",
    ),
    _metric(
        "neighbour-consistency",
        "consistency",
        ("Zemel 2013",),
        "How far each prediction agrees with those of its nearest neighbours.",
    ),
    _metric(
        "spatial-fairness",
        "spatial_fairness",
        ("Shaham 2022", "Shaham 2023"),
        "Jumps in score between nearby places, and calibration by region.",
    ),
    _metric(
        "counterfactual-fairness",
        "counterfactual_fairness",
        ("Kusner 2017",),
        "How predictions change with the group and all that it causes, from a causal graph.",
    ),
    _metric(
        "attribute-flip",
        "attribute_flip",
        ("Galhotra 2017",),
        "How predictions change with the group alone: a test of disparate treatment.",
    ),
)
