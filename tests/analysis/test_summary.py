import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.sparse import eye_array

from tests import oracles
from tests.guarantees import dense_cycle
from tests.samples import asymmetric_matrix, dirichlet_counts
from topomix import Topology, TopomixError, analyze
from topomix.graphs import complete, random_directed, ring


@pytest.mark.parametrize(("n", "period"), [(7, 1), (30, 3), (450, 1), (450, 3), (450, 40)])
def test_measures_match_dense_formulas(n, period):
    cycle, counts = [asymmetric_matrix(n, seed) for seed in range(period)], dirichlet_counts(n, 0)
    result, c = analyze(Topology(cycle), counts, lam=0.3), oracles.centred(counts)
    assert result.bias == pytest.approx(np.mean([oracles.g(w, c, 0) for w in cycle]))
    assert result.g == pytest.approx(np.mean([oracles.g(w, c, 0.3) for w in cycle]))
    assert result.p == pytest.approx(oracles.mixing_parameter(cycle), rel=1e-3)


@pytest.mark.parametrize("n", [10, 500, 20_000])
def test_p_of_rings_has_its_closed_form(n):
    assert analyze(ring(n)).p == pytest.approx(1 - ((1 + 2 * np.cos(2 * np.pi / n)) / 3) ** 2, rel=1e-3)
    assert analyze(random_directed(n, 1)).p == pytest.approx(np.sin(np.pi / n) ** 2, rel=1e-3)


def test_degree_counts_both_directions_and_peers_the_whole_cycle():
    hub = np.array([[0.4, 0.2, 0.2, 0.2], [0.6, 0.4, 0, 0], [0, 0.4, 0.6, 0], [0, 0, 0.2, 0.8]])
    assert analyze(Topology(hub)).degree == analyze(Topology(hub.T)).degree == 3
    result = analyze(Topology([(np.eye(9) + np.roll(np.eye(9), shift, axis=0)) / 2 for shift in (1, 2)]))
    assert (result.degree, result.peers) == (1, 4)


@pytest.mark.parametrize("w", [eye_array(1000), block_diag(*[asymmetric_matrix(5, 0)] * 2)])
def test_a_graph_in_pieces_does_not_mix(w):
    result = analyze(Topology(w))
    assert (result.connected, result.p) == (False, 0)


def test_the_complete_graph_measures_the_same_built_or_not():
    counts = dirichlet_counts(6, 0)
    built = vars(analyze(Topology(dense_cycle(complete(6))), counts))
    assert vars(analyze(complete(6), counts)) == pytest.approx(built)


def test_rows_are_matched_by_name():
    graph = Topology(asymmetric_matrix(4, 0), "abcd")
    table = pd.DataFrame(dirichlet_counts(4, 0), index=list("abcd"))
    assert analyze(graph, table.iloc[::-1]) == analyze(graph, table.to_numpy())
    with pytest.raises(TopomixError, match="only the graph has 'd'; only the table has 'e'"):
        analyze(graph, table.rename({"d": "e"}))


@pytest.mark.parametrize(("n", "period", "laps"), [(7, 1, None), (30, 3, 100), (900, 1, None), (900, 3, 30)])
def test_drift_matches_its_recursion(n, period, laps):
    cycle, counts = [asymmetric_matrix(n, seed) for seed in range(period)], dirichlet_counts(n, 0, classes=12)
    expected = oracles.drift(cycle, oracles.centred(counts), laps)
    assert analyze(Topology(cycle), counts).drift == pytest.approx(expected, rel=1e-5)


def test_drift_on_a_long_ring_has_its_closed_form():
    n = 20_000
    wave, eigenvalue = np.cos(2 * np.pi * np.arange(n) / n) / 2, (1 + 2 * np.cos(2 * np.pi / n)) / 3
    drift = analyze(ring(n), np.column_stack([0.5 + wave, 0.5 - wave])).drift
    assert drift == pytest.approx((eigenvalue / (1 - eigenvalue)) ** 2 / 4, rel=1e-4)
