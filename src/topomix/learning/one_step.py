"""One step's matrix for offsets that were measured: the greedy rule of a schedule, fast enough for every step."""

import numpy as np
from scipy.sparse import csr_array

from topomix.arrays import Floats, Indices, Matrix
from topomix.learning.assignment import EXACT_NODES, Cost, assign, assign_within, block_size, solve_dense
from topomix.learning.problem import edge_weight

_KEEP = 0.85


def cancelling_senders(rows: Floats, degree: int, links: Matrix | None, rng: np.random.Generator) -> Indices:
    """(degree, n) permutations, each the cheapest among unused edges for what the earlier ones leave of `rows`."""
    n, offsets = len(rows), rows - rows.mean(axis=0)
    weight, nodes = edge_weight(degree, _KEEP), np.arange(n)
    senders = np.tile(nodes.astype(np.int32), (degree, 1))
    # More than any choice of edges can gain, so that an edge is used twice only for want of another.
    penalty = 4 * np.einsum("ij,ij->i", offsets, offsets).max() or 1.0
    if links is None and n <= EXACT_NODES:
        order = rng.permutation(n)
        gram = offsets @ offsets[order].T
        cost = (1 - degree * weight) * gram
        cost[order, nodes] += penalty
        for layer in senders:
            chosen = solve_dense(cost.copy())
            layer[:] = order[chosen]
            cost += weight * gram[layer]
            cost[nodes, chosen] += penalty
        return senders
    mixed = (1 - degree * weight) * offsets
    for done, layer in enumerate(senders):
        used = Cost(mixed, offsets, penalty * (layered_matrix(senders[: max(done, 1)]) > 0))
        layer[:] = assign(used, block_size(n, 1), rng) if links is None else assign_within(used, links)
        mixed += weight * offsets[layer]
    return senders


def layered_matrix(senders: Indices) -> Matrix:
    """The matrix in which node i receives from each of `senders[:, i]`."""
    degree, n = senders.shape
    weight = edge_weight(degree, _KEEP)
    weights = np.tile([1 - degree * weight, *[weight] * degree], n)
    columns = np.column_stack([np.arange(n, dtype=np.int32), senders.T]).ravel()
    matrix = csr_array((weights, columns, np.arange(n + 1, dtype=np.int32) * (degree + 1)), shape=(n, n))
    matrix.sum_duplicates()
    return matrix
