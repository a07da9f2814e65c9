import numpy as np
import pytest

from tests.samples import asymmetric_matrix
from topomix import Topology, TopomixError
from topomix.topology import Complete, Process


def test_a_cycle_repeats():
    first, second = asymmetric_matrix(5, 0), asymmetric_matrix(5, 1)
    graph = Topology([first, second])
    assert graph.period == 2
    np.testing.assert_array_equal([graph.matrix(step).toarray() for step in (2, 7)], [first, second])


def test_it_cannot_be_changed_through_what_it_took_or_gave():
    w = asymmetric_matrix(4, 0)
    graph = Topology(given := w.copy(), origin={"tags": []})
    given[:] = 0
    graph.matrix().data[:] = 0
    graph.origin["tags"].append(1)
    np.testing.assert_array_equal(graph.matrix().toarray(), w)
    assert graph.origin == {"tags": []}


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0.5, 0.5], [0.25, 0.75]], "node 'a' sends sum to 0.75"),
        ([[0.5, 0.25], [0.5, 0.75]], "node 'a' receives sum to 0.75"),
        ([[1.5, -0.5], [-0.5, 1.5]], "node 'a' gives node 'b' the weight -0.5"),
        ([[1, 0], [np.nan, 1]], "node 'b' gives node 'a' the weight nan"),
        ([[1, 0, 0], [0, 1, 0]], "square"),
    ],
)
def test_other_matrices_are_refused(matrix, message):
    with pytest.raises(TopomixError, match=message):
        Topology(matrix, ["a", "b"])


def test_a_process_checks_each_matrix():
    graph = Process(lambda step: np.eye(2) * (1 + step), 2)
    assert graph.matrix(0).nnz == 2
    with pytest.raises(TopomixError, match="step 1"):
        graph.matrix(1)


def test_a_huge_complete_graph_is_never_built():
    with pytest.raises(TopomixError, match="limit"):
        Complete(100_000).matrix()
