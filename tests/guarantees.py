"""What every learned topology promises."""

import numpy as np
from hypothesis import strategies as st

from tests import oracles
from tests.samples import dirichlet_counts, shard_counts

KINDS = {
    "shards": lambda n, k, seed: shard_counts(n, seed, k),
    "dirichlet": lambda n, k, seed: dirichlet_counts(n, seed, k, 0.3),
    "one class a node": lambda n, k, seed: np.eye(k)[np.arange(n) % k],
    "identical": lambda n, k, seed: np.tile(np.arange(1.0, k + 1) / 7, (n, 1)) * np.arange(1, n + 1)[:, None],
    "one odd node": lambda n, k, seed: np.eye(k)[np.minimum(np.arange(n), min(1, k - 1))],
    "nearly identical": lambda n, k, seed: 1e6 + np.random.default_rng(seed).integers(2, size=(n, k)),
}


@st.composite
def count_tables(draw, least=1, most=40):
    make = KINDS[draw(st.sampled_from(list(KINDS)))]
    return make(draw(st.integers(least, most)), draw(st.integers(1, 6)), draw(st.integers(0, 99)))


def dense_cycle(graph):
    return [matrix.toarray() for matrix in graph.cycle()]


def assert_guarantees(graph, degree):
    cycle = dense_cycle(graph)
    for w in cycle:
        assert (w >= 0).all()
        assert (np.diag(w) > 0).all()
        for axis in (0, 1):
            np.testing.assert_allclose(w.sum(axis=axis), 1, rtol=0, atol=1e-9)
            assert (np.count_nonzero(w, axis=axis) - 1 <= degree).all()
    assert oracles.is_connected(cycle)


def assert_same(graph, other):
    assert graph.nodes == other.nodes
    np.testing.assert_array_equal(dense_cycle(graph), dense_cycle(other))
