"""The form in which the learners hold a matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from topomix.arrays import Floats, Indices, Matrix


@dataclass(frozen=True)
class Edges:
    """A matrix as weighted permutations: in layer k, receiver i gives `weights[k]` to `senders[k, i]`.

    What the layers leave of 1 is each node's weight on itself. So the matrix is doubly stochastic, and its
    degree is at most the number of layers, by construction.
    """

    senders: Indices
    weights: Floats

    @classmethod
    def identity(cls, n: int) -> "Edges":
        return cls(np.empty((0, n), dtype=np.int32), np.empty(0))

    def toward(self, senders: Indices, share: float) -> "Edges":
        """(1 − share) · this + share · the permutation."""
        return Edges(np.vstack([self.senders, senders]), np.append((1 - share) * self.weights, share))

    def matrix(self) -> Matrix:
        layers, n = self.senders.shape
        columns = np.column_stack([np.arange(n, dtype=np.int32), self.senders.T])
        weights = np.tile(np.append(1 - self.weights.sum(), self.weights), n)
        starts = np.arange(n + 1, dtype=np.int32) * (layers + 1)
        matrix = csr_array((weights, columns.ravel(), starts), shape=(n, n))
        matrix.sum_duplicates()
        return matrix
