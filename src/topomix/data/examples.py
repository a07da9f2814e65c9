"""Examples held in arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topomix.arrays import Indices
from topomix.errors import TopomixError


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs and their targets. The model sees `inputs * scale + offset`.

    Keeping images as bytes, and scaling each batch, moves a quarter of the memory that floats would.
    Without a scale the inputs reach the model as they are.
    """

    inputs: NDArray[Any]
    targets: NDArray[Any]
    scale: float | None = None
    offset: float = 0.0

    def __post_init__(self) -> None:
        if len(self.inputs) != len(self.targets):
            raise TopomixError(f"there are {len(self.inputs):,} inputs but {len(self.targets):,} targets")

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, indices: Indices) -> "Examples":
        return replace(self, inputs=self.inputs[indices], targets=self.targets[indices])


@dataclass(frozen=True)
class LabelledData:
    """A classification task."""

    train: Examples
    test: Examples
    classes: int


def label_counts(nodes: Sequence[Examples], classes: int) -> Indices:
    """(n, classes) how many examples of each class each node holds: the input of `topomix.learn`."""
    return np.stack([np.bincount(node.targets, minlength=classes) for node in nodes])
