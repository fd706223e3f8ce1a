"""What a model's outputs give away. `evenveil.attack` runs all of these, and trains for them."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.attacks.attribute import attribute_inference
    from evenveil.attacks.canaries import epsilon_lower_bound
    from evenveil.attacks.membership import membership_inference

__all__ = ["attribute_inference", "epsilon_lower_bound", "membership_inference"]

_HOMES = {
    "attribute": ("attribute_inference",),
    "canaries": ("epsilon_lower_bound",),
    "membership": ("membership_inference",),
}
__getattr__ = lazy(__name__, _HOMES)
