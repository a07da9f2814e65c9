import re

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests import oracles
from tests.guarantees import assert_guarantees, assert_same, count_tables, dense_cycle
from tests.samples import dirichlet_counts, shard_counts
from topomix import Profile, TopomixError, analyze, learn, sweep, update
from topomix.analysis.structure import named_edges
from topomix.graphs import epidemic, random_directed, random_undirected, ring


@st.composite
def problems(draw):
    counts, seed = draw(count_tables(least=3, most=18)), draw(st.integers(0, 99))
    n, rng = len(counts), np.random.default_rng(seed)
    options = {"degree": draw(st.integers(1, 4)), "seed": seed, "undirected": draw(st.booleans())}
    if draw(st.booleans()):
        options |= {"method": "schedule", "period": draw(st.integers(1, 4))}
        options["max_peers"] = draw(st.none() | st.integers(2, 5))
    if draw(st.booleans()):
        network = nx.compose(
            nx.random_labeled_tree(n, seed=seed), nx.gnp_random_graph(n, draw(st.floats(0, 0.8)), seed)
        )
        options["links"] = [(*pair, rng.random()) if seed % 2 else pair for pair in network.edges]
    if draw(st.booleans()):
        options["budgets"] = {node: draw(st.integers(1, 5)) for node in range(0, n, 3)}
    return counts, options


def assert_within(graph, options):
    budgets = np.array([options.get("budgets", {}).get(int(node), options["degree"]) for node in graph.nodes])
    assert_guarantees(graph, budgets)
    if options.get("undirected"):
        for w in dense_cycle(graph):
            np.testing.assert_allclose(w, w.T, rtol=0, atol=1e-15)
    used = {frozenset(map(int, ends)) for _, *ends in named_edges(graph)}
    if "links" in options:
        assert used <= {frozenset(link[:2]) for link in options["links"]}
    if options.get("max_peers"):
        assert all(degree <= options["max_peers"] for _, degree in nx.Graph(map(tuple, used)).degree)


@given(problems())
def test_every_mix_of_constraints_is_kept_or_the_way_out_works(problem):
    counts, options = problem
    try:
        graph = learn(counts, **options)
    except TopomixError as error:
        what, least = re.search(r"(degree|max peers) (\d+)", str(error)).groups()
        if what == "degree":
            options["degree"] = max(options["degree"], int(least))
            options["budgets"] = {node: max(own, int(least)) for node, own in options.get("budgets", {}).items()}
        else:
            options["max_peers"] = int(least)
        assume(not options.get("max_peers"))
        graph = learn(counts, **options)
    assert_within(graph, options)
    assert_same(graph, learn(counts, **options))


@settings(max_examples=settings().max_examples // 2)
@given(problems(), st.integers(0, 2), st.integers(0, 2))
def test_changing_nodes_keeps_every_constraint(problem, leaving, joining):
    counts, options = problem
    n = len(counts) - joining
    assume(n > max(leaving, 1))
    before = dict(options)
    if "links" in options:
        before["links"] = [link for link in options["links"] if max(link[:2]) < n]
    before["budgets"] = options["budgets"] = {node: b for node, b in options.get("budgets", {}).items() if node < n}
    try:
        graph = update(learn(counts[:n], **before), counts, remove=range(leaving), links=options.get("links"))
    except TopomixError as error:
        assume(not re.search("cut off|no connected graph|links need", str(error)))
        raise
    assert graph.nodes == tuple(map(str, range(leaving, len(counts))))
    assert_within(graph, options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "stl-fw"},
        {"undirected": True},
        {"method": "schedule", "period": 3},
        {"links": list(nx.gnp_random_graph(62, 0.3, 0).edges)},
        {"links": list(nx.gnp_random_graph(62, 0.3, 0).edges), "undirected": True},
    ],
    ids=lambda options: ",".join(options),
)
def test_changing_nodes_moves_few_edges(options):
    counts, links = shard_counts(62, 0), options.get("links")
    old = learn(counts[:60], 3, **options | ({"links": [pair for pair in links if max(pair) < 60]} if links else {}))
    new = update(old, counts, remove=[5, 17], links=links)
    assert_within(new, {"degree": 3, **options})
    assert len(named_edges(old) - named_edges(new)) <= 0.18 * len(named_edges(old))
    remaining = Profile.from_counts(counts).without({"5", "17"})
    rival = (random_undirected if options.get("undirected") else random_directed)(new.nodes, 3)
    assert analyze(new, remaining).drift < analyze(rival, remaining).drift / 2


def test_any_graph_can_lose_a_node_without_counts():
    np.testing.assert_array_equal(update(ring(7), remove=[3]).matrix().toarray() > 0, ring(6).matrix().toarray() > 0)


def test_a_graph_with_links_is_not_updated_without_them():
    with pytest.raises(TopomixError, match="give them again"):
        update(learn(np.eye(4), 2, links=nx.cycle_graph(4).edges), remove=[0])


@pytest.mark.parametrize("options", [{"undirected": True}, {}, {"method": "schedule", "period": 3}])
def test_constraints_hold_past_the_dense_size(options):
    options = {"degree": 3, "links": list(nx.random_geometric_graph(260, 0.17, seed=0).edges), **options}
    assert_within(learn(shard_counts(260, 0), **options), options)


def test_nodes_that_the_links_cut_off_are_named():
    with pytest.raises(TopomixError, match="node '3', '4' cut off"):
        learn(np.eye(5), 2, links=[(0, 1), (1, 2), (3, 4)])


@pytest.mark.parametrize(
    ("degree", "options", "message"),
    [
        (2, {"links": nx.star_graph(7).edges}, "degree 7 for every node works"),
        (1, {"undirected": True}, "degree 2 for every node works, or use the schedule method"),
        (1, {"method": "schedule", "max_peers": 1}, "max peers 2"),
        (2, {"links": [(0, 9)]}, "node '9', which the counts do not have"),
        (2, {"links": [(0, 1, -3)]}, "row 0: the cost '-3'"),
        (2, {"budgets": {3: 0}}, "budget of node 3"),
        (2, {"method": "stl-fw", "undirected": True}, "use drift or schedule"),
        (2, {"period": 3}, "use schedule"),
    ],
)
def test_impossible_requests_name_the_way_out(degree, options, message):
    with pytest.raises(TopomixError, match=message):
        learn(np.eye(8), degree, **options)


def test_degree_1_finds_a_tour_of_a_grid():
    links = list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 6)).edges)
    assert_within(learn(shard_counts(36, 0), 1, links=links), {"degree": 1, "links": links})


@pytest.mark.parametrize("undirected", [False, True])
def test_link_costs_are_traded_against_drift(undirected):
    counts, places = shard_counts(40, 0), np.random.default_rng(0).random((40, 2))
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    links = [(i, j, distances[i, j]) for i in range(40) for j in range(i)]
    graphs = [learn(counts, 3, links=links, cost_weight=weight, undirected=undirected) for weight in (0, 1, 8)]
    costs = [distances[graph.matrix().nonzero()].sum() for graph in graphs]
    assert costs[0] > costs[1] > costs[2]
    assert costs[2] < 0.75 * costs[0]
    assert analyze(graphs[0], counts).drift < analyze(graphs[2], counts).drift


@pytest.mark.parametrize("n", [60, 300])
@pytest.mark.parametrize("degree", [1, 2])
def test_a_schedule_beats_fixed_and_fresh_random_graphs(n, degree):
    counts = dirichlet_counts(n, 0)
    c, fresh = oracles.centred(counts), [epidemic(n, degree).matrix(step).toarray() for step in range(12)]
    planned = oracles.drift(dense_cycle(learn(counts, degree, method="schedule", period=12)), c, laps=10)
    assert planned < 0.6 * oracles.drift(fresh, c, laps=10)
    assert planned < analyze(learn(counts, degree), counts).drift


def test_one_name_to_remove_is_not_read_letter_by_letter():
    assert set(ring(13).nodes) - set(update(ring(13), remove="12").nodes) == {"12"}


def test_a_sweep_skips_degrees_that_the_links_rule_out():
    assert sweep(np.eye(5), links=nx.star_graph(4)).table.index.tolist() == [4]


@pytest.mark.parametrize("with_costs", [False, True])
def test_a_large_undirected_graph_within_links_beats_a_random_one_on_the_same_links(with_costs):
    rng, counts = np.random.default_rng(0), dirichlet_counts(1000, seed=3)
    rival = random_undirected(1000, 3)
    both = rival.matrix() + random_undirected(1000, 8, seed=1).matrix()
    links = [(a, b, rng.random())[: 2 + with_costs] for a, b in np.transpose(both.nonzero()).tolist() if a < b]
    graph = learn(counts, 3, undirected=True, links=links)
    assert graph.matrix().nnz > 3.9 * 1000
    assert analyze(graph, counts).drift < analyze(rival, counts).drift


@pytest.mark.parametrize("options", [{}, {"undirected": True}, {"method": "schedule", "period": 4}])
def test_a_large_budget_for_one_node_does_not_slow_the_others(options):
    counts = dirichlet_counts(300, seed=4)
    plain, with_hub = (learn(counts, 3, budgets=budgets, **options) for budgets in (None, {"0": 60}))
    changed = update(with_hub, counts, remove=[7])
    most = 1.5 * analyze(plain, counts).drift
    assert analyze(with_hub, counts).drift < most
    assert analyze(changed, Profile.from_counts(counts).without({"7"})).drift < most
