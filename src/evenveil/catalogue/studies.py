"""Findings on how privacy and fairness interact, which `evenveil study` reruns."""

from typing import NamedTuple

from evenveil.catalogue.shorthand import entries


class PublishedFinding(NamedTuple):
    """`home` is the "module:attribute" of its study, within `evenveil.studies`."""

    name: str
    home: str
    papers: str
    summary: str


FINDINGS = (
    PublishedFinding(
        "minorities",
        "harms:MINORITIES",
        "Bagdasaryan 2019",
        "Privacy costs under-represented classes and groups more accuracy.",
    ),
    PublishedFinding(
        "long-tail",
        "harms:LONG_TAIL",
        "Sanyal 2022",
        "On long-tailed data, an accurate private learner fails the tail.",
    ),
    PublishedFinding(
        "outliers",
        "networks:OUTLIERS",
        "Du 2019",
        "Private models fit rare rows badly, which makes outliers easier to detect.",
    ),
    PublishedFinding(
        "reject-option",
        "alignment:REJECT_OPTION",
        "Pannekoek 2021",
        "Privacy with the reject option is fairer than that option alone, and stays accurate.",
    ),
    PublishedFinding(
        "selection",
        "alignment:SELECTION",
        "Khalili 2021",
        "At the right ε, private selection gives equal opportunity.",
    ),
    PublishedFinding(
        "federated",
        "alignment:FEDERATED",
        "Sarhan 2020",
        "Privacy makes a federated model fairer, until the budget is strict.",
    ),
    PublishedFinding(
        "private-encoder",
        "networks:PRIVATE_ENCODER",
        "Maheshwari 2022",
        "Noise on an encoder's output and an adversary help each other.",
    ),
    PublishedFinding(
        "exact-fairness",
        "limits:EXACT_FAIRNESS",
        "Cummings 2019",
        "Exact equal opportunity under pure DP leaves only a trivial classifier.",
    ),
    PublishedFinding(
        "noisy-groups",
        "limits:NOISY_GROUPS",
        "Chen 2022",
        "Noisier sensitive attributes weaken debiasing.",
    ),
    PublishedFinding(
        "membership-risk",
        "limits:MEMBERSHIP_RISK",
        "Chang 2021",
        "Fair models give away more of which unprivileged people trained them.",
    ),
    PublishedFinding(
        "edge-leakage",
        "networks:EDGE_LEAKAGE",
        "Zhang 2023",
        "Treating similar nodes alike makes edges easier to steal.",
    ),
    PublishedFinding(
        "attribute-inference",
        "alignment:ATTRIBUTE_INFERENCE",
        "Aalmoes 2022",
        "Demographic parity hides a person's group from whoever sees their decision.",
    ),
    PublishedFinding(
        "allocation",
        "harms:ALLOCATION",
        "Pujol 2020",
        "Noisy counts skew funds, benefits and seats.",
    ),
    PublishedFinding(
        "few-labels",
        "limits:FEW_LABELS",
        "Zhu 2021",
        "Semi-supervised learning favours the groups that are already well served.",
    ),
    PublishedFinding(
        "architectures",
        "architectures:ARCHITECTURES",
        "Su 2016, Liu 2020, Lowy 2022, Ezzeldin 2021, Pentyala 2022",
        "Five architectures give privacy and fairness together, and trust different parties.",
    ),
)

_COMMAND = "evenveil.cli.study:run"
_entry = entries("studies", "", {_COMMAND: (None, "none")})
METHODS = tuple(
    _entry(f"study-{found.name}", _COMMAND, f"after {found.papers}", found.summary, name=found.name)
    for found in FINDINGS
)
