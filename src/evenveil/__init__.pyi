from ._api.attack import attack as attack
from ._api.audit import audit as audit
from ._api.export import export_model as export_model
from ._api.files import secure_audit as secure_audit
from ._api.files import study as study
from ._api.models import inspect as inspect
from ._api.models import load as load
from ._api.models import save as save
from ._api.monitor import monitor as monitor
from ._api.responses import audit_responses as audit_responses
from ._base.errors import BudgetError as BudgetError
from ._base.errors import EvenveilWarning as EvenveilWarning
from ._base.errors import InputError as InputError
from .composition.guarantees import PublicModel as PublicModel
from .composition.guarantees import guarantee_of as guarantee_of
from .composition.search import PrivateSearch as PrivateSearch
from .mitigation.postprocessing.thresholds import FairThresholds as FairThresholds
from .privacy.guarantee import Guarantee as Guarantee
from .privacy.guarantee import NoGuarantee as NoGuarantee
from .privacy.ledger import Ledger as Ledger
from .privacy.noise import InsecureSeed as InsecureSeed
from .report.result import Report as Report
from .scorecard.classifier import PrivateFairClassifier as PrivateFairClassifier
from .scorecard.regressor import PrivateFairRegressor as PrivateFairRegressor
from .tables.schema import Schema as Schema
from .tables.unusual import allow_unusual as allow_unusual

__version__: str
