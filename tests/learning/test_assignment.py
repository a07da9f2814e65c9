import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from topomix.learning.assignment import Cost, assign_within


@pytest.mark.parametrize("direction", [1, -1])
def test_the_cheapest_permutation_is_found_however_the_links_are_stored(direction):
    """Taking each row's first free sender strands the chain's end, from which 2^depth ways lead down the ladder."""
    depth = 50
    n = 3 * depth + 1
    ladder = [[node, *range(node // 2 * 2 + 2, min(node // 2 * 2 + 4, 2 * depth))] for node in range(2 * depth)]
    chain = [[node + 1, node] for node in range(2 * depth, n - 1)]
    rows = [row[::direction] for row in [*ladder, *chain, [0, n - 1, 1]]]
    indices, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    allowed = csr_array((np.ones(len(indices), dtype=bool), indices, starts))
    costs, nothing = np.random.default_rng(0).random((n, n)), np.zeros((n, 1))
    best = linear_sum_assignment(np.where(allowed.toarray(), costs, np.inf))[1]
    np.testing.assert_array_equal(assign_within(Cost(nothing, nothing, costs), allowed), best)


def test_the_cheapest_permutation_within_random_links_is_that_of_the_dense_problem():
    rng, n = np.random.default_rng(0), 200
    allowed = (rng.random((n, n)) < 0.05) | np.eye(n, dtype=bool)
    # Costs on the solver's own levels lose nothing to rounding.
    costs, nothing = rng.choice([0.0, 250, 500, 1000], (n, n)), np.zeros((n, 1))
    senders, dense = assign_within(Cost(nothing, nothing, costs), csr_array(allowed)), np.where(allowed, costs, np.inf)
    assert sorted(senders) == list(range(n))
    assert dense[np.arange(n), senders].sum() == dense[linear_sum_assignment(dense)].sum()
