"""The ring."""

from collections.abc import Sequence

import numpy as np

from topomix.graphs.weights import metropolis
from topomix.topology import Complete, Topology, node_names


def ring(nodes: int | Sequence[object]) -> Topology:
    """Each node averages itself and the nodes before and after it, with weights 1/3."""
    names, origin = node_names(nodes), {"method": "ring"}
    n = len(names)
    if n <= 3:
        return Complete(names, origin)
    return Topology(metropolis(n, np.column_stack([np.arange(n), np.roll(np.arange(n), 1)])), names, origin)
