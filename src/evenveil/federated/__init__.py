"""Training over sites that show their rows to nobody, in one process or through Flower."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.federated.flower import client_app, server_app
    from evenveil.federated.networks import average_module
    from evenveil.federated.tables import simulate

__all__ = ["average_module", "client_app", "server_app", "simulate"]

_HOMES = {
    "flower": ("client_app", "server_app"),
    "networks": ("average_module",),
    "tables": ("simulate",),
}
__getattr__ = lazy(__name__, _HOMES)
