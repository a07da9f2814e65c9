import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import oracles
from tests.guarantees import assert_guarantees, assert_same
from topomix import TopomixError, analyze
from topomix.graphs import random_directed, random_undirected


@given(st.integers(1, 40), st.integers(1, 42), st.integers(0, 99))
def test_directed_graphs_are_regular(n, degree, seed):
    graph = random_directed(n, degree, seed)
    assert_guarantees(graph, degree)
    assert_same(graph, random_directed(n, degree, seed))
    np.testing.assert_allclose(graph.matrix().data, 1 / min(degree + 1, n))


@given(st.integers(1, 40), st.integers(2, 42), st.integers(0, 99))
def test_undirected_graphs_are_as_regular_as_parity_allows(n, degree, seed):
    graph = random_undirected(n, degree, seed)
    assert_guarantees(graph, degree)
    w = graph.matrix().toarray()
    np.testing.assert_array_equal(w, w.T)
    assert np.count_nonzero(w) - n == n * min(degree, n - 1) // 2 * 2


def test_they_mix_like_networkx_random_regular_graphs():
    theirs = [(nx.to_numpy_array(nx.random_regular_graph(5, 200, s)) + np.eye(200)) / 6 for s in range(10)]
    ours = [analyze(random_undirected(200, 5, seed)).p for seed in range(10)]
    assert np.mean(ours) == pytest.approx(np.mean([oracles.mixing_parameter([w]) for w in theirs]), abs=0.015)


def test_undirected_degree_1_cannot_connect():
    with pytest.raises(TopomixError, match="degree 2"):
        random_undirected(4, 1)
