"""A user's own graph, in whatever form they have it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import diags_array

from topomix.errors import TopomixError, located
from topomix.formats.graph_file import load
from topomix.graphs.weights import metropolis, mixing_matrix
from topomix.topology import Process, Topology

FILE_SUFFIXES = (".json", ".npy", ".mtx", ".graphml")


def as_topology(graph: Any, nodes: int | Sequence[object] | None = None) -> Topology:
    """A Topology from a matrix, a list of them, a function from the step to one, a NetworkX graph or a file.

    In a matrix, row i holds the weights that node i gives. In NetworkX an edge u → v means that u sends to v; a
    graph without weights gets Metropolis weights. A file is a graph file, .npy, Matrix Market or GraphML.

    Args:
        nodes: The names, or the count, for forms that have no names of their own.
    """
    if isinstance(graph, Topology):
        return graph
    names = None if isinstance(nodes, int) else nodes
    if isinstance(graph, str | PathLike):
        if Path(graph).suffix.lower() not in FILE_SUFFIXES[1:]:
            return load(graph)
        with located(graph):
            return as_topology(_read(Path(graph)), nodes)
    if hasattr(graph, "is_directed"):
        return _from_networkx(graph)
    if not callable(graph):
        return Topology(graph, names)
    return Process(graph, graph(0).shape[0] if nodes is None else nodes)


def _read(path: Path) -> Any:
    import networkx as nx
    from scipy.io import mmread

    readers: dict[str, Any] = {".npy": np.load, ".mtx": mmread, ".graphml": nx.read_graphml}
    try:
        return readers[path.suffix.lower()](path)
    except (OSError, ValueError, EOFError, SyntaxError, nx.NetworkXError) as error:
        raise TopomixError(f"cannot read: {error}") from None


def _from_networkx(graph: Any) -> Topology:
    import networkx as nx

    # Data sets come in a list, so numbered nodes go by their numbers and not by when they were added.
    numbered = set(map(str, graph)) == set(map(str, range(len(graph))))
    nodes = sorted(graph, key=int) if numbered else list(graph)
    if not nodes:
        raise TopomixError("a topology needs at least one node")
    given = nx.to_scipy_sparse_array(graph, nodes, dtype=float).T.tocsr()
    if any(weight is not None for *_, weight in graph.edges(data="weight")):
        return Topology(given if given.diagonal().any() else given + diags_array(1 - given.sum(axis=1)), nodes)
    edges = np.column_stack(given.nonzero())
    receivers, senders = edges[edges[:, 0] != edges[:, 1]].T
    if (given != given.T).nnz == 0:
        return Topology(metropolis(len(nodes), edges[edges[:, 0] < edges[:, 1]]), nodes)
    return Topology(mixing_matrix(len(nodes), receivers, senders, 1 / (1 + np.bincount(receivers).max())), nodes)
