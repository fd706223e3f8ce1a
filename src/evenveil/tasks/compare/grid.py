"""What to compare."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenveil._base import InputError, check_number
from evenveil.catalogue import DEFAULT_METHOD, check_trainable
from evenveil.catalogue.method import Method
from evenveil.metrics.gaps import FOUR_FIFTHS, check_max_gap, notion_named, tolerance
from evenveil.privacy.config import PrivacyConfig
from evenveil.tasks.train.method import MethodConfig

METHODS = (DEFAULT_METHOD, "fair-thresholds", "reweighing")
EPSILONS = (0.3, 1.0, 3.0)
TOLERANCES = (0.0, 0.05, 0.1)
MAX_FITS = 5_000
UNMITIGATED = Method(
    "unmitigated",
    "baseline",
    "evenveil.mitigation:FairLogisticRegression",
    (),
    "none",
    "reproduces",
    "Logistic regression with neither privacy nor fairness.",
    settings={"fairness": None},
)


@dataclass(frozen=True)
class Grid:
    """Each method runs at each ε and tolerance that it takes, on `repeats` random splits."""

    methods: Sequence[str]
    epsilons: Sequence[float]
    tolerances: Sequence[float]
    fairness: str
    accept_gap: float | None
    repeats: int
    delta: float
    person: str | None = None
    rows_per_person: int = 1
    group_blind: bool = False

    def __post_init__(self) -> None:
        check_number("--repeats", self.repeats, 2, 100)
        check_number("--accept-gap", self.accepted, 0.0, 1.0)
        for max_gap in self.tolerances:
            check_max_gap(max_gap)
        if notion_named(self.fairness) is None:
            raise InputError("compare needs a notion of fairness to measure.")

    @property
    def accepted(self) -> float:
        return tolerance(self.accept_gap)

    @property
    def min_ratio(self) -> float | None:
        """Unless a gap is set, parity must also meet the four-fifths rule."""
        plain = self.accept_gap is None and self.notion == "demographic_parity"
        return FOUR_FIFTHS if plain else None

    @property
    def notion(self) -> str:
        return str(notion_named(self.fairness))

    def configs(self) -> list[MethodConfig]:
        """List the settings, the unmitigated baseline first."""
        private = [
            PrivacyConfig(epsilon, self.delta, self.person, self.rows_per_person)
            for epsilon in sorted(set(self.epsilons))
        ]
        found = [MethodConfig(UNMITIGATED, None)]
        usual = [name for name in METHODS if not (self.group_blind and name == "fair-thresholds")]
        for method in dict.fromkeys(map(check_trainable, self.methods or usual)):
            takes = method.defaults()
            budgets: list[PrivacyConfig | None] = [] if method.privacy == "never" else [*private]
            budgets += [] if method.privacy == "always" else [None]
            notion = self.notion if "fairness" in takes else None
            gaps = sorted(set(self.tolerances)) if "max_gap" in takes else [0.0]
            found += [
                MethodConfig(method, privacy, notion, gap or None, self.group_blind)
                for privacy in budgets
                for gap in gaps
            ]
        if (fits := len(found) * self.repeats) > MAX_FITS:
            raise InputError(f"That is {fits:,} fits; the limit is {MAX_FITS:,}. Compare fewer.")
        return found
