"""Multilayer perceptrons, several nodes at a time through batched products."""

import torch
from torch import Tensor

from topomix.training.batches import Batch
from topomix.training.flat import FlatModule
from topomix.training.gradients.tracing import Activation, Chain
from topomix.training.node_data import ArrayData
from topomix.training.objective import Objective

# A chunk's inputs, parameters and gradients should stay in the processor's cache.
_VALUES_A_CHUNK = 2_000_000


class Stacked:
    def __init__(self, model: FlatModule, data: ArrayData, objective: Objective, chain: Chain) -> None:
        self._model, self._data, self._objective, self._chain = model, data, objective, chain
        self._gradients = torch.empty(len(data.sizes), model.size, dtype=model.dtype)

    def gradients(self, parameters: Tensor, buffers: Tensor, batch: Batch) -> Tensor:
        width = max(1, int(batch.sizes.max()))
        rows = (self._data.starts[:, None] + batch.positions[:, :width]).clip(max=len(self._data.inputs) - 1)
        count = max(2, _VALUES_A_CHUNK // (width * self._data.inputs[0].numel() + 2 * self._model.size) & ~1)
        for start in range(0, len(rows), count):
            chunk = slice(start, start + count)
            inputs, targets = self._data.gather(rows[chunk].ravel())
            tensors = [view.requires_grad_() for view in self._model.views(parameters[chunk])]
            with torch.enable_grad():
                outputs = self._forward(tensors, inputs.view(*rows[chunk].shape, -1))
                loss = self._objective.total(outputs, targets.unflatten(0, rows[chunk].shape), batch.sizes[chunk])
            for view, part in zip(
                self._model.views(self._gradients[chunk]), torch.autograd.grad(loss, tensors), strict=True
            ):
                view.copy_(part)
        return self._gradients

    def outputs(self, parameters: Tensor, buffers: Tensor, inputs: Tensor) -> Tensor:
        return self._forward(self._model.views(parameters), inputs.flatten(1))

    def _forward(self, tensors: list[Tensor], inputs: Tensor) -> Tensor:
        """From (nodes, examples, features), or (examples, features) for all, to (nodes, examples, outputs)."""
        # Examples run along the last axis, so that work across a few classes is still vectorised.
        values = inputs.mT
        for link in self._chain:
            if isinstance(link, Activation):
                values = link.function(values, **link.options)
                continue
            weight = tensors[link.weight]
            if values.ndim == 2:
                values = (weight.flatten(0, 1) @ values).unflatten(0, weight.shape[:2])
            else:
                values = torch.bmm(weight, values)
            if link.bias is not None:
                values += tensors[link.bias][..., None]
        return values.mT
