"""A classifier's last layer, trained on inputs of a known size.

Pretrained features can be tiny, or all alike, and then the noise drowns what the layer learns.
They are centred and scaled by what a few fixed sentences give, and that is folded in afterwards.
"""

from typing import Any

from evenveil.text.pretrained import run, token_rows
from evenveil.text.torchkit import torch

_LENGTH = 8.0
_PUBLIC = (
    "The train left the station ten minutes late.",
    "I loved it, and would buy it again!",
    "What is the capital of Peru? It is Lima.",
    "This was a waste of money and I want a refund.",
    "The patient reports a mild headache since Monday.",
    "Shares fell sharply after the report came out.",
    "She scored twice in the second half of the match.",
    "Thanks, see you tomorrow.",
    "Mix the flour and butter, then bake for an hour.",
    "The court will hear the appeal in March.",
    "It is a little too big, but the colour is nice.",
    "My password does not work and nobody answers.",
)


class _Standardise:
    def __init__(self, centre: Any, scale: float) -> None:
        self.centre, self.scale = centre, scale

    def __call__(self, _: Any, inputs: Any) -> Any:
        return (inputs[0] - self.centre) / self.scale


def standardise_head(model: Any, tokenizer: Any) -> None:
    """Change how the last trained layer is parameterised, and not what the model computes."""
    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    head, seen = [layer for layer in layers if layer.weight.requires_grad][-1], []
    with torch.no_grad():
        handle = head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        run(model, token_rows(tokenizer, _PUBLIC, 16).to(head.weight.device))
        handle.remove()
        features = seen[0].flatten(0, -2)
        centre = features.mean(0) * (head.bias is not None)
        scale = max(float((features - centre).norm(dim=1).mean()), 1e-6) / _LENGTH
        if head.bias is not None:
            head.bias += head.weight @ centre
        head.weight *= scale
    head.register_forward_pre_hook(_Standardise(centre, scale))


def fold_head(model: Any) -> None:
    for layer in model.modules():
        for key, hook in list(layer._forward_pre_hooks.items()):
            if isinstance(hook, _Standardise):
                del layer._forward_pre_hooks[key]
                layer.weight.data /= hook.scale
                if layer.bias is not None:
                    layer.bias.data -= layer.weight.data @ hook.centre
