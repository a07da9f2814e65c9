"""Each node's own model on a test set."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from topomix.training.gradients import Backend
from topomix.training.node_data import NodeData
from topomix.training.objective import Measure

_EXAMPLES_A_PASS = 1000
_PARAMETERS_A_PASS = 1_000_000
_MOST_NODES_A_PASS = 128


def accuracy(outputs: Tensor, targets: Tensor) -> Tensor:
    """The share of examples whose highest output is at their label."""
    return (outputs.argmax(dim=1) == targets).double().mean()


# The usual measures again, for (nodes, classes, examples) scores at once and with a value an example.
_STACKED: dict[Measure, Callable[[Tensor, Tensor], Tensor]] = {
    accuracy: lambda scores, labels: scores.max(dim=1).indices == labels,
    cross_entropy: lambda scores, labels: cross_entropy(scores, labels, reduction="none"),
}


@dataclass(frozen=True)
class Scorer:
    backend: Backend
    test: NodeData
    measures: Mapping[str, Measure]

    @torch.no_grad()
    def score(self, parameters: Tensor, buffers: Tensor) -> Tensor:
        """(nodes, measures) values."""
        count = min(max(1, _PARAMETERS_A_PASS // parameters.shape[1]), _MOST_NODES_A_PASS)
        chunks = zip(parameters.split(count), buffers.split(count), strict=True)
        return torch.cat([self._score_chunk(*chunk) for chunk in chunks])

    def _score_chunk(self, parameters: Tensor, buffers: Tensor) -> Tensor:
        scores = torch.zeros(len(parameters), len(self.measures), dtype=torch.float64)
        whole, kept = {}, []
        for inputs, targets in self._passes():
            outputs = self.backend.outputs(parameters, buffers, inputs)
            for column, measure in enumerate(self.measures.values()):
                if measure in _STACKED and targets.ndim == 1:
                    values = _STACKED[measure](outputs.mT, targets.expand(len(outputs), -1))
                    scores[:, column] += values.sum(dim=1).cpu()
                else:
                    whole[column] = measure
            if whole:
                kept.append((outputs, targets))
        scores /= int(self.test.sizes[0])
        # Other measures see all outputs at once, since one such as AUC is no mean over batches.
        for node in range(len(parameters) if whole else 0):
            own = torch.cat([outputs[node] for outputs, _ in kept])
            all_targets = torch.cat([targets for _, targets in kept])
            for column, measure in whole.items():
                scores[node, column] = float(measure(own, all_targets))
        return scores

    def _passes(self) -> Iterator[tuple[Tensor, Tensor]]:
        size = self.test.sizes[0]
        for start in range(0, size, _EXAMPLES_A_PASS):
            yield self.test.fetch(0, np.arange(start, min(start + _EXAMPLES_A_PASS, size)))
