"""The main job on the bundled Adult census data."""

from importlib import resources

from evenveil._base.types import Json, Progress
from evenveil.privacy.accountant.gaussian import Budget
from evenveil.privacy.config import Terms
from evenveil.scorecard.model import Goal
from evenveil.scorecard.state import Saved
from evenveil.scorecard.training import Roles, train_model
from evenveil.store.interface import Inputs
from evenveil.tables.io.files import open_table
from evenveil.tables.schema import as_schema
from evenveil.tables.table import Table
from evenveil.tasks.train.run import audit_held_out

CREDIT = (
    "Data: Adult, by Barry Becker and Ronny Kohavi (UCI Machine Learning Repository), CC BY 4.0."
)


def adult() -> tuple[Table, Table]:
    """Return the standard training and test parts."""
    with resources.as_file(resources.files("evenveil") / "data" / "adult.csv.gz") as path:
        table = open_table(path, ["split"]).read()
    training = (table["split"] == "train").to_numpy()
    return table.rows(training), table.rows(~training)


def run_demo(progress: Progress) -> tuple[Saved, Json]:
    """Train at ε = 1 for demographic parity between the sexes, and audit the test part."""
    training, test = adult()
    features = tuple(training.header.without(["income", "sex", "fnlwgt", "split"]))
    roles = Roles(features, "income", ">50K", ("sex",))
    terms, schema = Terms(1.0), as_schema(None)
    goal, budget = Goal("demographic_parity", None, False), Budget(terms, "demo", schema)
    model = train_model(training, roles, goal, schema, budget, progress=progress)
    inputs = Inputs(features, True, features, roles.sensitive, roles.target)
    saved = Saved(model, terms.epsilon, terms.delta, 1, inputs, "str")
    return saved, audit_held_out(model, test)
