"""`mix`, from its three parts: a planner, a transport and an aggregator."""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from topomix.arrays import Matrix
from topomix.topology import Complete
from topomix.training.aggregation import Aggregator, Inbox, weighted_mean
from topomix.training.traffic import Traffic
from topomix.training.transport import Fetch, InProcess, Transport


class Planner(Protocol):
    """Gives each step's matrix. A Topology is one."""

    @property
    def nodes(self) -> tuple[str, ...]: ...

    def matrix(self, step: int) -> Matrix: ...


@dataclass
class Mixer:
    """Mixes a block's rows, and keeps count of what all nodes send to do so."""

    planner: Planner
    transport: Transport = field(default_factory=InProcess)
    aggregator: Aggregator = weighted_mean
    traffic: Traffic = field(default_factory=Traffic)
    _routes: dict[int, tuple[Fetch, list[Tensor], int]] = field(default_factory=dict)

    def mix(self, rows: Tensor, step: int) -> Tensor:
        n, row_bytes = len(self.planner.nodes), rows.shape[1] * rows.element_size()
        if isinstance(self.planner, Complete) and self.aggregator is weighted_mean:
            self.traffic.bytes_sent += self.traffic.note_complete(n) * row_bytes
            return rows.copy_(self.mean(rows))
        fetch, edges, messages = self._route(step, rows)
        self.traffic.bytes_sent += messages * row_bytes
        return self.aggregator(Inbox(fetch(rows), *edges))

    def mean(self, rows: Tensor) -> Tensor:
        """The mean row over all nodes."""
        return self.transport.total(rows.sum(dim=0)) / len(self.planner.nodes)

    def _route(self, step: int, like: Tensor) -> tuple[Fetch, list[Tensor], int]:
        """Worked out once for each matrix of a cycle, and otherwise once a step."""
        period = getattr(self.planner, "period", None)
        phase = step % period if period else step
        if phase not in self._routes:
            if not period:
                self._routes.clear()
            matrix = self.planner.matrix(step)
            fetch, own = self.transport.route(matrix)
            parts = (own.indices, torch.int64), (own.data, like.dtype), (own.indptr, torch.int64)
            edges = [torch.as_tensor(values, dtype=dtype, device=like.device) for values, dtype in parts]
            self._routes[phase] = fetch, edges, self.traffic.note(matrix)
        return self._routes[phase]
