"""`mix`, from its three parts: a planner, a transport and an aggregator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from topomix.arrays import Matrix
from topomix.topology import Complete
from topomix.training.traffic import Traffic


class Planner(Protocol):
    """Gives each step's matrix. A Topology is one."""

    @property
    def nodes(self) -> tuple[str, ...]: ...

    def matrix(self, step: int) -> Matrix: ...


@dataclass(frozen=True)
class Inbox:
    """What a block of nodes has received.

    Attributes:
        rows: The block's own rows, and after them those of other senders.
        senders: For each edge, its sender's position in `rows`. A node's own row is one of its edges.
        weights: For each edge, its weight.
        starts: Node i's edges run from `starts[i]` to `starts[i + 1]`.
    """

    rows: Tensor
    senders: Tensor
    weights: Tensor
    starts: Tensor


Aggregator: TypeAlias = Callable[[Inbox], Tensor]
Fetch: TypeAlias = Callable[[Tensor], Tensor]


class Transport(Protocol):
    """Brings a block of nodes the rows that it needs."""

    def route(self, matrix: Matrix) -> tuple[Fetch, Matrix]:
        """A function from the block's rows to `Inbox.rows`, and the block's weights over those rows."""

    def total(self, values: Tensor) -> Tensor:
        """The sum of `values` over all blocks."""


class InProcess:
    """The transport of a simulation, whose one block holds every node."""

    def route(self, matrix: Matrix) -> tuple[Fetch, Matrix]:
        return lambda rows: rows, matrix

    def total(self, values: Tensor) -> Tensor:
        return values


def weighted_mean(inbox: Inbox) -> Tensor:
    """The sparse product of the weights and the rows."""
    # This sums each node's senders in one pass and a fixed order, and is faster than torch.sparse.
    return embedding_bag(
        inbox.senders, inbox.rows, inbox.starts, mode="sum", per_sample_weights=inbox.weights, include_last_offset=True
    )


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
            self.traffic.note_complete(n)
            self.traffic.bytes_sent += n * (n - 1) * row_bytes
            return (self.transport.total(rows.sum(dim=0)) / n).repeat(len(rows), 1)
        fetch, edges, messages = self._route(step, rows)
        self.traffic.bytes_sent += messages * row_bytes
        return self.aggregator(Inbox(fetch(rows), *edges))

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
