import json
from pathlib import Path

import numpy as np
import pytest

import topomix
from tests.guarantees import assert_same
from tests.samples import asymmetric_matrix
from topomix import Topology, TopomixError

NAMES = ["007", "NA", "Zoë", 'say "hi"\n', "<b>"]


@pytest.fixture
def saved(tmp_path):
    graph = Topology([asymmetric_matrix(5, seed) for seed in (0, 1)], NAMES, {"method": "mine"})
    graph.save(tmp_path / "graph.json")
    return graph, tmp_path / "graph.json"


def test_a_graph_comes_back_exactly(saved):
    graph, path = saved
    assert_same(topomix.load(path), graph)
    assert topomix.load(path).origin == {"method": "mine"}


def test_version_1_opens_with_receivers_as_rows():
    graph = topomix.load(Path(__file__).with_name("graph-version-1.json"))
    assert graph.nodes == ("a", "b", "c")
    np.testing.assert_array_equal(graph.matrix().toarray(), [[0.75, 0.25, 0], [0, 0.75, 0.25], [0.25, 0, 0.75]])


def test_every_cut_off_file_is_refused(saved):
    _, path = saved
    whole = path.read_bytes().rstrip()
    for length in range(0, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(TopomixError, match=r"graph\.json: .*cut off"):
            topomix.load(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(version=2), "upgrade"),
        (lambda d: d.pop("format"), "not a graph file"),
        (lambda d: d.update(nodes=["x"] * 5), "more than once"),
        (lambda d: d["steps"][1].pop(), "step 1: .*each of the 5 receivers"),
        (lambda d: d["steps"][0][0]["senders"].update(ghost=0), "'ghost'"),
        (lambda d: d["steps"][0][0]["senders"].update(NA="0.5"), "receiver '007' has the weight '0.5'"),
        (lambda d: d["steps"][0][0]["senders"].update(NA=0.01), "node '007' receives sum"),
    ],
)
def test_damage_is_named(saved, damage, message):
    _, path = saved
    document = json.loads(path.read_bytes())
    damage(document)
    path.write_text(json.dumps(document))
    with pytest.raises(TopomixError, match=message):
        topomix.load(path)


def test_a_failed_save_keeps_the_old_file(saved):
    graph, path = saved
    with pytest.raises(TypeError):
        Topology(np.eye(2), origin={"not json": object()}).save(path)
    assert_same(topomix.load(path), graph)
    assert list(path.parent.iterdir()) == [path]
