import pytest

from topomix import Settings, compare


def test_topologies_share_a_seeds_split_model_and_batches():
    # At a degree of n − 1 both are the complete graph.
    results = compare(Settings(nodes=5, topologies=("stl-fw:4", "complete"), epochs=2, seeds=2)).results
    losses = results.pivot(index=["seed", "epoch"], columns="topology", values="loss_mean")
    assert losses["stl-fw:4"].equals(losses["complete"])
    assert losses.loc[(0, 2), "complete"] != losses.loc[(1, 2), "complete"]


def test_mnist_lands_on_the_published_accuracy(real_data):
    published = {"complete": 0.919, "stl-fw:5": 0.918, "stl-fw:10": 0.919}
    settings = Settings("mnist", str(real_data / "mnist"), 50_000, topologies=tuple(published), eval_every=100)
    assert compare(settings).summary()["accuracy_mean"].to_dict() == pytest.approx(published, abs=0.003)
