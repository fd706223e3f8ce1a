"""The main job on the bundled Adult census data."""

from importlib import resources

from evenveil._base import Progress, Result
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.scorecard.fitting import fit_table
from evenveil.scorecard.roles import ColumnRoles
from evenveil.scorecard.state import ScorecardState
from evenveil.tables.io.files import open_table
from evenveil.tables.schema import as_schema
from evenveil.tables.table import Table
from evenveil.tasks.train.data import audit_held_out
from evenveil.thresholds.goal import FairnessConstraint

CREDIT = (
    "Data: Adult, by Barry Becker and Ronny Kohavi (UCI Machine Learning Repository), CC BY 4.0."
)


def adult() -> tuple[Table, Table]:
    """Return the standard training and test parts."""
    with resources.as_file(resources.files("evenveil") / "data" / "adult.csv.gz") as path:
        table = open_table(path, ["split"]).read()
    training = (table["split"] == "train").to_numpy()
    return table.rows(training), table.rows(~training)


def run_demo(progress: Progress) -> tuple[ScorecardState, Result]:
    """Train at ε = 1 for demographic parity between the sexes, and audit the test part."""
    training, test = adult()
    features = tuple(training.header.without(["income", "sex", "fnlwgt", "split"]))
    roles = ColumnRoles(features, "income", ">50K", ("sex",))
    privacy, schema = PrivacyConfig(1.0), as_schema(None)
    goal = FairnessConstraint("demographic_parity", None, False)
    budget = GaussianAccountant(privacy, "demo", schema)
    model = fit_table(training, roles, goal, schema, budget, progress=progress)
    return ScorecardState.trained(model, privacy.epsilon, privacy.delta, 1), audit_held_out(
        model, test
    )
