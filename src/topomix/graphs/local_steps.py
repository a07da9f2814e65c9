"""Local steps between mixings."""

from scipy.sparse import eye_array

from topomix.arrays import Matrix
from topomix.checks import whole_number
from topomix.topology import Process, Topology, check_size


def with_local_steps(graph: Topology, every: int) -> Topology:
    """Mix with `graph`'s matrices, in turn, only at each `every`-th step. On the complete graph this is FedAvg."""
    if whole_number("local steps", every, 1) == 1:
        return graph
    origin, identity = {**graph.origin, "local_steps": every}, eye_array(len(graph.nodes), format="csr")

    def matrix(step: int) -> Matrix:
        return identity if (step + 1) % every else graph.matrix(step // every)

    if graph.period is None:
        return Process(matrix, graph.nodes, origin)
    check_size(len(graph.nodes), 0, every * graph.period)
    return Topology([matrix(step) for step in range(every * graph.period)], graph.nodes, origin)
