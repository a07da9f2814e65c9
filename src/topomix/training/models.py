"""The built-in models."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from torch import nn

from topomix.errors import TopomixError


def mlp(features: int, hidden: Sequence[int], outputs: int) -> nn.Module:
    """Linear layers with ReLU between them, on flattened inputs. With no hidden layer, softmax regression."""
    layers: list[nn.Module] = [nn.Flatten()]
    for width, next_width in pairwise([features, *hidden, outputs]):
        layers += [nn.Linear(width, next_width), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def model_factory(spec: str, input_shape: Sequence[int], outputs: int) -> Callable[[], nn.Module]:
    """The function that builds "linear", "mlp", or "mlp:200x100" with those hidden widths."""
    name, _, argument = spec.partition(":")
    if spec == "linear":
        return partial(mlp, math.prod(input_shape), [], outputs)
    widths = (argument or "100").split("x")
    if name == "mlp" and all(width.isdecimal() and int(width) > 0 for width in widths):
        return partial(mlp, math.prod(input_shape), list(map(int, widths)), outputs)
    raise TopomixError(f"unknown model {spec!r}; choose linear, mlp, or mlp with hidden widths, as in mlp:200x100")
