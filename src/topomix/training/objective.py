"""The loss that the nodes minimise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from topomix.arrays import Indices

Measure: TypeAlias = Callable[[Tensor, Tensor], Tensor]
"""A loss or a metric: from a batch's outputs and targets to one number."""


@dataclass(frozen=True)
class Objective:
    loss: Measure = cross_entropy

    def total(self, outputs: Tensor, targets: Tensor, sizes: Indices) -> Tensor:
        """The sum of several nodes' losses. Node i's batch is the first `sizes[i]` of its row."""
        if self.loss is cross_entropy and targets.ndim == 2:
            counts = torch.as_tensor(sizes, device=outputs.device)[:, None]
            real = torch.arange(targets.shape[1], device=outputs.device) < counts
            return (cross_entropy(outputs.mT, targets, reduction="none") * real / counts.clamp(min=1)).sum()
        losses = [
            self.loss(*(part[:size] for part in parts))
            for *parts, size in zip(outputs, targets, sizes, strict=True)
            if size
        ]
        return sum(losses, start=0 * outputs.sum())
