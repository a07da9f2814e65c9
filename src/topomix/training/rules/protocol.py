"""What an update rule is."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from torch import Tensor

Mix: TypeAlias = Callable[[Tensor], Tensor]
"""Sends each node's row to its receivers, and returns W times the rows. It may overwrite its argument."""

Memory: TypeAlias = dict[str, Tensor]
"""What a rule carries from step to step, by name. Each tensor has a row a node."""


class Rule(Protocol):
    """An update rule over (nodes, parameters) tensors. It knows nothing of processes or devices.

    A rule that only works on some graphs also has `check(graph)`, which raises on the others. One whose
    first `mix` is of `x` as it arrives can set `overlaps`, and that exchange then begins before the gradient.
    """

    def reset(self, x: Tensor) -> Memory:
        """The memory to start from, at the first step and whenever the set of nodes changes."""

    def update(self, x: Tensor, g: Tensor, memory: Memory, lr: float, mix: Mix) -> Tensor:
        """The next parameters, from the parameters `x` and their gradients `g`.

        It may overwrite all three. The next step reuses `g`, so what is kept of it must be a copy.
        """
