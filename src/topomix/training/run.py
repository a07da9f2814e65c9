"""What a simulation returns."""

from copy import deepcopy
from dataclasses import dataclass, field

import pandas as pd
from torch import Tensor, nn

from topomix.errors import TopomixError, some_of
from topomix.training.flat import FlatModule


@dataclass(frozen=True, eq=False)
class Run:
    """The curves and the trained models of one run.

    Attributes:
        nodes: The nodes' names.
        history: A row an evaluation: `epoch`, `step`, `bytes_sent` by all nodes so far, and for the loss and
            each metric its `_mean`, `_min` and `_max` over nodes.
        diverged: Whether the loss blew up. A run stops once it holds NaN or infinity, with NaN for its scores.
        degree: The most messages that any node sent, or received, for one mixing.
        peers: The most distinct nodes that any node exchanged messages with.
        parameters: (nodes, P) each node's trainable parameters, flattened.
    """

    nodes: tuple[str, ...]
    history: pd.DataFrame = field(repr=False)
    diverged: bool
    degree: int
    peers: int
    parameters: Tensor = field(repr=False)
    _buffers: Tensor = field(repr=False)
    _model: FlatModule = field(repr=False)

    def model(self, node: int | str | None = None) -> nn.Module:
        """A new module in evaluation mode: that of one node, by name or position, or the nodes' average."""
        if node is None:
            rows = self.parameters.mean(dim=0), self._buffers.mean(dim=0)
        else:
            if node not in (self.nodes if isinstance(node, str) else range(len(self.nodes))):
                raise TopomixError(f"there is no node {node!r}; the nodes are {some_of(self.nodes)}")
            row = self.nodes.index(node) if isinstance(node, str) else node
            rows = self.parameters[row], self._buffers[row]
        return deepcopy(self._model.load(*rows)).eval()
