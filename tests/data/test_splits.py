import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topomix import TopomixError
from topomix.data import Examples, label_counts, split

EXAMPLES = Examples(np.arange(1000), np.arange(1000) % 10)


@given(
    st.sampled_from(["iid", "shards:1", "shards:3", "dirichlet:0.00001", "dirichlet:0.1", "dirichlet:100"]),
    st.integers(1, 200),
    st.integers(600, 1000),
    st.integers(0, 99),
)
def test_each_example_goes_to_one_node_and_no_node_is_empty(scheme, n, size, seed):
    nodes = split(EXAMPLES, n, scheme, seed=seed, size=size)
    dealt = np.concatenate([node.inputs for node in nodes])
    assert len(nodes) == n
    assert all(map(len, nodes))
    assert len(set(dealt)) == len(dealt) == size
    np.testing.assert_array_equal(np.concatenate([node.targets for node in nodes]), dealt % 10)


def test_two_shards_hold_two_classes():
    counts = label_counts(split(EXAMPLES, 25, "shards:2"), 10)
    assert set(counts.ravel()) <= {0, 20, 40}
    assert (counts.sum(axis=1) == 40).all()


def test_dirichlet_shares_have_the_distributions_variance():
    many = Examples(np.arange(200_000), np.arange(200_000) % 100)
    shares = label_counts(split(many, 20, "dirichlet:0.5"), 100) / 2000
    assert shares.var() == pytest.approx(0.05 * 0.95 / (20 * 0.5 + 1), rel=0.15)


@pytest.mark.parametrize("scheme", ["shards", "shards:0", "shards:900", "dirichlet:0", "dirichlet:nan", "iid:2", "x"])
def test_bad_schemes_are_refused(scheme):
    with pytest.raises(TopomixError, match=scheme.partition(":")[0]):
        split(EXAMPLES, 10, scheme)
