"""Any module, one node at a time."""

import torch
from torch import Tensor

from topomix.arrays import Indices
from topomix.training.batches import Batch, keyed
from topomix.training.flat import FlatModule
from topomix.training.node_data import NodeData
from topomix.training.objective import Objective


class PerNode:
    def __init__(self, model: FlatModule, data: NodeData, objective: Objective, keys: Indices) -> None:
        self._model, self._data, self._objective, self._keys = model, data, objective, keys
        self._gradients = torch.empty(len(keys), model.size, dtype=model.dtype)

    def gradients(self, parameters: Tensor, buffers: Tensor, batch: Batch) -> Tensor:
        model = self._model
        model.module.train()
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            for node, size in enumerate(batch.sizes):
                if size == 0:
                    self._gradients[node] = 0
                    continue
                # Dropout and random transforms then depend on (seed, node, step) alone.
                torch.default_generator.manual_seed(int(keyed(~self._keys[node], batch.step)))
                inputs, targets = self._data.fetch(node, batch.positions[node, :size])
                loss = self._objective.loss(model.load(parameters[node], buffers[node])(inputs), targets)
                parts = torch.autograd.grad(loss, model.parameters, materialize_grads=True)
                torch.cat([part.reshape(-1) for part in parts], out=self._gradients[node])
                model.store_buffers(buffers[node])
        return self._gradients

    def outputs(self, parameters: Tensor, buffers: Tensor, inputs: Tensor) -> Tensor:
        self._model.module.eval()
        return torch.stack([self._model.load(*rows)(inputs) for rows in zip(parameters, buffers, strict=True)])
