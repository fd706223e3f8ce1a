"""Each example's gradient of a layer, from its input `x` and the gradient `g` at its output.

The first axis holds the `n` examples, and the others are those that the layer saw.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from evenveil.deep.private.pieces import Dense, Lookup, Outer, Piece

Rule = Callable[[Any, Any, Any, int], dict[str, Piece]]


def _learns(layer: Any, name: str) -> bool:
    found = layer._parameters.get(name)
    return found is not None and bool(found.requires_grad)


def _linear(layer: Any, x: Any, g: Any, n: int) -> dict[str, Piece]:
    x, g = x.reshape(n, -1, x.shape[-1]), g.reshape(n, -1, g.shape[-1])
    found: dict[str, Piece] = {"weight": Outer(g, x) if type(layer) is nn.Linear else Outer(x, g)}
    if _learns(layer, "bias"):
        found["bias"] = Dense(g if g.shape[1] == 1 else g.sum(1))
    return found


def _convolution(layer: Any, x: Any, g: Any, n: int) -> dict[str, Piece]:
    axes, groups = len(layer.kernel_size), layer.groups
    x, g = (each.reshape(-1, *each.shape[-axes - 1 :]) for each in (x, g))
    if any(pads := layer._reversed_padding_repeated_twice):
        x = functional.pad(x, pads, layer.padding_mode.replace("zeros", "constant"))
    for axis, (size, stride, gap) in enumerate(
        zip(layer.kernel_size, layer.stride, layer.dilation, strict=True)
    ):
        x = x.unfold(2 + axis, (size - 1) * gap + 1, stride)[..., ::gap]
    # From [example, use, channel, *place, *offset] to [example, channel, *offset, use, *place].
    order = (0, 2, *range(3 + axes, 3 + 2 * axes), 1, *range(3, 3 + axes))
    g = g.reshape(n, -1, g.shape[1], g[0, 0].numel()).transpose(1, 2).flatten(2)
    patches = x.unflatten(0, (n, -1)).permute(order).reshape(n, -1, g.shape[2])
    if groups == 1:
        return {"weight": Outer(g.mT, patches.mT), "bias": Dense(g.sum(2))}
    weight = g.unflatten(1, (groups, -1)) @ patches.unflatten(1, (groups, -1)).mT
    return {"weight": Dense(weight), "bias": Dense(g.sum(2))}


def _embedding(layer: Any, x: Any, g: Any, n: int) -> dict[str, Piece]:
    ids, g = x.reshape(n, -1).long(), g.reshape(n, -1, g.shape[-1])
    if layer.padding_idx is not None:
        g = g * (ids != layer.padding_idx)[..., None]
    return {"weight": Lookup(ids, g, layer.num_embeddings)}


def _last_axes_norm(layer: Any, x: Any, g: Any, n: int) -> dict[str, Piece]:
    norm = functional.layer_norm if type(layer) is nn.LayerNorm else functional.rms_norm
    shape = (n, -1, layer.weight.numel())
    scaled = (g * norm(x, layer.normalized_shape, eps=layer.eps)).reshape(shape)
    return {"weight": Dense(scaled.sum(1)), "bias": Dense(g.reshape(shape).sum(1))}


def _channel_norm(layer: Any, x: Any, g: Any, n: int) -> dict[str, Piece]:
    x, g = x.flatten(0, 1), g.flatten(0, 1)
    groups = getattr(layer, "num_groups", x.shape[1])
    shape = (n, len(x) // n, x.shape[1], -1)
    scaled = (g * torch.group_norm(x, groups, eps=layer.eps)).reshape(shape)
    return {"weight": Dense(scaled.sum((1, 3))), "bias": Dense(g.reshape(shape).sum((1, 3)))}


_RULES: dict[Any, Rule] = {
    nn.Linear: _linear,
    nn.Embedding: _embedding,
    **dict.fromkeys([nn.Conv1d, nn.Conv2d, nn.Conv3d], _convolution),
    **dict.fromkeys([nn.LayerNorm, nn.RMSNorm], _last_axes_norm),
    **dict.fromkeys(
        [nn.GroupNorm, nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d], _channel_norm
    ),
}


def rule_for(layer: Any) -> Rule | None:
    kind = type(layer)
    if (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D"):
        return _linear  # GPT-2's linear layer, whose weight is transposed
    return _RULES.get(kind)
