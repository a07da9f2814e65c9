import json
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread

SMALL = "compare --nodes 8 --epochs 4 --eval-every 2 -o out"


def test_results_and_the_command_that_repeats_them(command):
    printed = command(f"{SMALL} --model mlp:8 --split dirichlet:0.3 --topologies stl-fw,ring --seeds 2").out
    results = pd.read_csv("out/results.csv")
    assert len(results) == 2 * 2 * 3
    assert (results.accuracy_min <= results.accuracy_mean).all()
    assert (results.accuracy_mean <= results.accuracy_max).all()
    assert f"{results[(results.topology == 'ring') & (results.epoch == 4)].accuracy_mean.mean():.1%}" in printed
    assert imread("out/accuracy.png").std() > 0
    again = json.loads(Path("out/settings.json").read_text())["command"].removeprefix("topomix")
    command(f"{again} -o again")
    assert Path("again/results.csv").read_bytes() == Path("out/results.csv").read_bytes()


def test_results_are_replaced_only_when_asked(command):
    command(f"{SMALL} --topologies ring")
    first = Path("out/results.csv").read_bytes()
    refused = command(f"{SMALL} --topologies complete")
    assert (refused.code, Path("out/results.csv").read_bytes()) == (1, first)
    assert "--overwrite" in refused.err
    command(f"{SMALL} --topologies complete --overwrite")
    assert set(pd.read_csv("out/results.csv").topology) == {"complete"}


def test_divergence_shows_in_the_table_and_the_results(command):
    assert "diverged (1 of 1)" in command(f"{SMALL} --model mlp --lr 1e20 --topologies ring").out
    assert pd.read_csv("out/results.csv").diverged.all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--topologies ring,star", "'star'"),
        ("--topologies ring,ring", "once"),
        ("--topologies ring,random --degree 1", "degree 1"),
        ("--lr -1", "lr"),
        ("--epochs 0", "epochs"),
        ("--seeds 0", "seeds"),
        ("--model mlp:x", "'mlp:x'"),
        ("--train-size 5000", "only 1,437"),
        ("--data mnist --data-dir nowhere", "nowhere holds neither"),
    ],
)
def test_bad_settings_leave_no_folder(command, options, cause):
    result = command(f"{SMALL} {options}")
    assert (result.code, result.err.count("\n"), Path("out").exists()) == (1, 1, False)
    assert cause in result.err


def test_the_demo_shows_a_gain_and_keeps_earlier_results(command):
    Path("topomix-demo").mkdir()
    assert "topomix-demo-2/accuracy.png" in command("demo").out
    final = pd.read_csv("topomix-demo-2/results.csv").groupby("topology").accuracy_min.last()
    assert final["stl-fw"] > final["random"] + 0.05
