import json
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.parametrize(("experiment", "curves"), [("mnist", 10), ("lambda", 4), ("mean-estimation", 4)])
def test_quick_versions_write_a_figure_and_a_table(command, experiment, curves):
    assert command(f"reproduce {experiment} --quick -o out").code == 0
    table = pd.read_csv("out/published.csv")
    assert table.curve.nunique() == curves
    assert table.measured.notna().all()
    assert list(Path("out").glob("*.png"))


def test_the_ring_lands_on_its_closed_forms(command):
    command("reproduce ring --quick -o out")
    table = pd.read_csv("out/published.csv")
    assert table.measured.tolist() == pytest.approx(table.published.tolist(), rel=0.02, abs=0.01)


def test_quick_cifar10(command, real_data):
    command(f"reproduce cifar10 --quick --data-dir {real_data}/cifar10 --topologies complete,drift:2 -o out")
    assert pd.read_csv("out/results.csv").groupby("topology").step.max().to_dict() == {"complete": 1, "drift:2": 1}


def test_estimate_shows_what_a_learned_graph_saves(command):
    line = "estimate --nodes 20 --degree 4 --topologies stl-fw,ring --epsilon 0.1 --smoothness 1 --gap 2 --json"
    result = json.loads(command(line).out)
    assert result["stl-fw"]["bias"] < result["ring"]["bias"] / 2
    assert result["stl-fw"]["convex"] < result["stl-fw"]["earlier_convex"]
