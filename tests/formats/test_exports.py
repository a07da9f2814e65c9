import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmread

from tests.samples import asymmetric_matrix
from topomix import Topology, TopomixError, export, learn
from topomix.graphs import ring

W = asymmetric_matrix(5, 0)
NAMES = ["007", "NA", "Zoë", "<b>/..", "=1+1"]
GRAPH = Topology(W, NAMES)


def from_node_link(path):
    network = nx.node_link_graph(json.loads(path.read_bytes()), edges="edges")
    assert list(network.nodes(data="name")) == list(enumerate(NAMES))
    return nx.to_numpy_array(network).T


def from_edges(path):
    table = pd.read_csv(path, dtype={"sender": str, "receiver": str}, keep_default_na=False)
    spelled = [*NAMES[:-1], "'=1+1"]
    return table.pivot(index="receiver", columns="sender", values="weight").fillna(0).loc[spelled, spelled]


def from_sites(folder):
    sites = [json.loads(path.read_bytes()) for path in sorted(folder.iterdir())]
    rows = [{site["node"]: site["steps"][0]["own_weight"], **site["steps"][0]["senders"]} for site in sites]
    for j, site in enumerate(sites):
        assert site["steps"][0]["receivers"] == [NAMES[i] for i in range(5) if W[i, j] and i != j]
    return [[row.get(name, 0) for name in NAMES] for row in rows]


def from_paper_simulator(path):
    document = json.loads(path.read_bytes())
    assert document["edges"] == {str(i): [j for j in range(5) if W[i, j] and i != j] for i in range(5)}
    return np.transpose(document["weights"])


READERS = {
    "networkx": from_node_link,
    "graphml": lambda path: nx.to_numpy_array(nx.read_graphml(path), NAMES).T,
    "matrix-market": lambda path: mmread(path, spmatrix=False).toarray(),
    "edges": from_edges,
    "sites": from_sites,
    "paper-simulator": from_paper_simulator,
}


@pytest.mark.parametrize("to", READERS)
def test_an_asymmetric_matrix_comes_back_exactly(tmp_path, to):
    export(GRAPH, to, tmp_path / "out")
    np.testing.assert_array_equal(READERS[to](tmp_path / "out"), W)


def test_decentralizepy_takes_only_what_it_would_not_change(tmp_path):
    export(ring(4), "decentralizepy", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "4\n0 1\n0 3\n1 2\n2 3\n"
    weighted = learn(np.random.default_rng(0).random((8, 3)), 3, undirected=True)
    for graph, way_out in ((GRAPH, "--undirected"), (weighted, "--metropolis")):
        with pytest.raises(TopomixError, match=way_out):
            export(graph, "decentralizepy", tmp_path / "other")
    export(weighted, "decentralizepy", tmp_path / "other", metropolis=True)
    assert len((tmp_path / "other").read_text().splitlines()) == 1 + (weighted.matrix().nnz - 8) // 2


def test_a_schedule_needs_a_step_where_a_format_holds_one_matrix(command):
    Topology([W.T, W], NAMES).save("graph.json")
    assert "--step" in command("export graph.json --to matrix-market -o w.mtx").err
    assert not Path("w.mtx").exists()
    command("export graph.json --to matrix-market --step 1 -o w.mtx")
    np.testing.assert_array_equal(READERS["matrix-market"]("w.mtx"), W)
    assert "--overwrite" in command("export graph.json --to edges -o w.mtx").err


def test_exporting_sites_again_leaves_no_stale_file(tmp_path):
    (tmp_path / "1-notes.json").write_text("{}")
    for graph in (GRAPH, ring(2)):
        export(graph, "sites", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0-0.json", "1-1.json", "1-notes.json"]
