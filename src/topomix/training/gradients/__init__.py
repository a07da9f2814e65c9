"""Ways of running the model for a block of nodes. All give what a plain loop over nodes gives."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from topomix.arrays import Indices
from topomix.training.batches import Batch
from topomix.training.flat import FlatModule
from topomix.training.gradients.per_node import PerNode
from topomix.training.gradients.simd import LANES
from topomix.training.gradients.softmax import SoftmaxRegression
from topomix.training.gradients.stacked import Stacked
from topomix.training.gradients.tracing import trace_chain
from topomix.training.node_data import ArrayData, NodeData
from topomix.training.objective import Objective


class Backend(Protocol):
    def gradients(self, parameters: Tensor, buffers: Tensor, batch: Batch) -> Tensor:
        """Each node's gradient on its own batch, in a tensor that the next call reuses. Updates `buffers`."""

    def outputs(self, parameters: Tensor, buffers: Tensor, inputs: Tensor) -> Tensor:
        """(nodes, examples, ...) each node's outputs for the same inputs, in evaluation mode."""


def choose_backend(model: FlatModule, data: NodeData, objective: Objective, keys: Indices, sample: Tensor) -> Backend:
    """The fastest way for this model, by a fixed rule: timing would make results differ from run to run."""
    chain = trace_chain(model, sample)
    if chain is None or not isinstance(data, ArrayData):
        return PerNode(model, data, objective, keys)
    is_softmax = len(chain) == 1 and objective.loss is cross_entropy and data.targets.ndim == 1
    if is_softmax and model.dtype in (torch.float32, torch.float64) and sample[0].numel() >= LANES:
        return SoftmaxRegression(model, data, objective, chain)
    return Stacked(model, data, objective, chain)
