"""What the nodes of a run have really sent, and to whom."""

from dataclasses import dataclass, field

import numpy as np

from topomix.analysis.structure import degrees, peers, union
from topomix.arrays import Matrix

_MATRICES_A_MERGE = 32


@dataclass
class Traffic:
    """`degree` is the most messages that any node has sent or received for one mixing."""

    bytes_sent: int = 0
    degree: int = 0
    used: list[Matrix] = field(default_factory=list)

    @property
    def peers(self) -> int:
        """The most distinct nodes that any node has exchanged messages with."""
        return max(self.degree, int(peers(self.used).max()) if self.used else 0)

    def note(self, matrix: Matrix) -> int:
        """Record a matrix's links, and return the number of messages that it takes."""
        self.degree = max(self.degree, int(degrees(matrix).max()))
        self.used.append(matrix)
        if len(self.used) > _MATRICES_A_MERGE:
            self.used = [union(self.used)]
        return int(matrix.nnz - np.count_nonzero(matrix.diagonal()))

    def note_complete(self, nodes: int) -> int:
        self.degree = nodes - 1
        return nodes * (nodes - 1)
