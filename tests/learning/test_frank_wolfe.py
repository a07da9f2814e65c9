from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import topomix
from tests import oracles
from tests.guarantees import KINDS, assert_guarantees, assert_same, count_tables
from tests.samples import dirichlet_counts, shard_counts
from topomix.learning.assignment import block_size
from topomix.learning.frank_wolfe import steps

LAMS = st.sampled_from([0, 1e-4, 0.1, 1000])


def stl_fw(counts, degree, **options):
    return topomix.learn(counts, degree, method="stl-fw", **options)


def assert_steps_match_the_oracle(counts, lam, exact=None):
    c, n = oracles.centred(counts), len(counts)
    w = np.eye(n)
    for step in islice(steps(c, lam, block_size(*c.shape, exact), np.random.default_rng(0)), 6):
        cost, permutation = oracles.assignment_cost(w, c, lam), np.eye(n)[step.senders]
        assert sorted(step.senders) == list(range(n))
        assert np.sum(cost * permutation) == pytest.approx(cost[linear_sum_assignment(cost)].sum(), abs=1e-9)
        assert step.gamma == pytest.approx(oracles.best_gamma(w, permutation, c, lam), abs=1e-8)
        w += step.gamma * (permutation - w)
        np.testing.assert_allclose(step.edges.matrix().toarray(), w, atol=1e-12)


@given(count_tables(), LAMS)
def test_each_step_attains_the_oracles_cost_and_step_size(counts, lam):
    assert_steps_match_the_oracle(counts, lam)


@pytest.mark.parametrize(("n", "exact"), [(300, None), (600, True)])
def test_larger_graphs_are_exact_by_default_or_on_request(n, exact):
    assert_steps_match_the_oracle(dirichlet_counts(n, 0), 0.1, exact)


@given(count_tables(), st.integers(1, 8) | st.integers(1, 45), LAMS, st.integers(0, 99))
def test_guarantees(counts, degree, lam, seed):
    graph = stl_fw(counts, degree, lam=lam, seed=seed)
    assert_guarantees(graph, degree)
    assert_same(graph, stl_fw(counts, degree, lam=lam, seed=seed))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("degree", "lam"), [(1, 0.1), (3, 0)])
def test_guarantees_in_blocks(kind, degree, lam):
    counts = KINDS[kind](601, 4, 0)
    graph = stl_fw(counts, degree, lam=lam)
    assert_guarantees(graph, degree)
    assert_same(graph, stl_fw(counts, degree, lam=lam))


@pytest.mark.parametrize("make", [shard_counts, dirichlet_counts])
def test_blocks_lose_under_one_percent(make):
    counts = make(700, 0)
    c = oracles.centred(counts)
    assert topomix.analyze(stl_fw(counts, 10), counts).g < 1.01 * oracles.g(oracles.stl_fw(c, 10, 0.1), c, 0.1)


@pytest.mark.parametrize("degree", [1, 2, 4, 9])
def test_balanced_one_class_nodes_have_the_closed_form(degree):
    counts = np.eye(10)[np.arange(100) % 10]
    graph = stl_fw(counts, degree)
    np.testing.assert_allclose(graph.matrix().data, 1 / (degree + 1))
    assert topomix.analyze(graph, counts).bias == pytest.approx(1 / (degree + 1) - 0.1, abs=1e-12)


def test_counts_and_proportions_give_one_graph():
    proportions = dirichlet_counts(30, 0, concentration=1)
    assert_same(stl_fw(proportions * 2.0 ** np.arange(30)[:, None], 3), stl_fw(proportions, 3))


def test_an_exact_assignment_past_the_limit_is_refused():
    with pytest.raises(topomix.TopomixError, match="20,000 nodes"):
        stl_fw(np.ones((30_000, 2)), 2, exact=True)
