"""Private and fair work with language models from Hugging Face, loaded by name or folder."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.text.canaries import canary_exposure
    from evenveil.text.classifier import PrivateTextClassifier
    from evenveil.text.encoder import PrivateTextEncoder
    from evenveil.text.guard import Guard
    from evenveil.text.language import PrivateLanguageModel
    from evenveil.text.probes import crows_pairs, swap_test, winogender
    from evenveil.text.reward import PrivateRewardModel

__all__ = [
    "Guard",
    "PrivateLanguageModel",
    "PrivateRewardModel",
    "PrivateTextClassifier",
    "PrivateTextEncoder",
    "canary_exposure",
    "crows_pairs",
    "swap_test",
    "winogender",
]

_HOMES = {
    "canaries": ("canary_exposure",),
    "classifier": ("PrivateTextClassifier",),
    "encoder": ("PrivateTextEncoder",),
    "guard": ("Guard",),
    "language": ("PrivateLanguageModel",),
    "probes": ("crows_pairs", "swap_test", "winogender"),
    "reward": ("PrivateRewardModel",),
}
__getattr__ = lazy(__name__, _HOMES)
