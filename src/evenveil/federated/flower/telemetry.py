"""Keep Flower from calling home. Its settings are read when it is first imported."""

import os

from evenveil._base import require

SETTINGS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}


def prepare_flower() -> None:
    require("flwr", "federated")
    os.environ.update(SETTINGS)
