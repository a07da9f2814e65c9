"""Joining a graph's pieces without changing any degree or weight."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from topomix.analysis.structure import components
from topomix.arrays import Floats, Indices
from topomix.learning.edges import Edges

_SORTING_COLUMNS = 16


def connect(edges: Edges, deviations: Floats, rng: np.random.Generator) -> Edges:
    """Swap senders between pieces until there is one, raising the bias as little as this search can.

    Two receivers in different pieces that swap senders within one permutation join their pieces. Candidates
    are receivers whose senders have similar data, and a spanning tree over the pieces picks the cheapest.
    """
    matrix = edges.matrix()
    count, piece = components([matrix])
    if count == 1:
        return edges
    # The heaviest layer makes the strongest bridges.
    layer = int(edges.weights.argmax())
    senders, weight = edges.senders.copy(), edges.weights[layer]
    order = _similar_first(deviations[senders[layer]], rng)
    crossing = piece[order[:-1]] != piece[order[1:]]
    left, right = order[:-1][crossing], order[1:][crossing]
    mixed = matrix @ deviations
    change = weight * (deviations[senders[layer, right]] - deviations[senders[layer, left]])
    harm = np.einsum("ij,ij->i", change, change + mixed[left] - mixed[right])
    chosen, targets = _spanning(piece[left], piece[right], harm, count), senders[layer].tolist()
    for one, other in zip(left[chosen].tolist(), right[chosen].tolist(), strict=True):
        targets[one], targets[other] = targets[other], targets[one]
    senders[layer] = targets
    return replace(edges, senders=senders)


def _similar_first(rows: Floats, rng: np.random.Generator) -> Indices:
    """An order in which neighbours are alike: the leaves of a k-d tree, with ties at random."""
    shuffle = rng.permutation(len(rows))
    points = rows[shuffle] @ rng.standard_normal((rows.shape[1], min(rows.shape[1], _SORTING_COLUMNS)))
    order: Indices = shuffle[KDTree(points, leafsize=2, balanced_tree=False).indices]
    return order


def _spanning(left: Indices, right: Indices, costs: Floats, count: int) -> Indices:
    """Which of the links between `count` pieces form the cheapest spanning tree."""
    by_cost = np.argsort(costs, kind="stable")
    low, high = np.sort(np.stack([left, right]).astype(np.int64)[:, by_cost], axis=0)
    _, ranks = np.unique(low * count + high, return_index=True)
    # A link's weight is its rank plus one: the tree is the same, and its weights tell which links it took.
    tree = minimum_spanning_tree(csr_array((ranks + 1.0, (low[ranks], high[ranks])), shape=(count, count)))
    chosen: Indices = by_cost[tree.data.astype(np.int64) - 1]
    return chosen
