"""Update rules: what a block of nodes does with its gradients, and what it mixes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from torch import Tensor

Mix: TypeAlias = Callable[[Tensor], Tensor]
"""Sends each node's row to its receivers, and returns W times the rows as a new tensor."""

Memory: TypeAlias = dict[str, Tensor]
"""What a rule carries from step to step, by name. Each tensor has a row a node."""


class Rule(Protocol):
    """An update rule over (nodes, parameters) tensors. It knows nothing of processes or devices."""

    def reset(self, x: Tensor) -> Memory:
        """The memory to start from, at the first step and whenever the set of nodes changes."""

    def update(self, x: Tensor, g: Tensor, memory: Memory, lr: float, mix: Mix) -> Tensor:
        """The next parameters, from the parameters `x` and their gradients `g`. It may overwrite all three."""


@dataclass(frozen=True)
class DSGD:
    """Decentralized SGD, step and then mix: X ← W(X − ηG)."""

    def reset(self, x: Tensor) -> Memory:
        return {}

    def update(self, x: Tensor, g: Tensor, memory: Memory, lr: float, mix: Mix) -> Tensor:
        return mix(x.sub_(g, alpha=lr))
