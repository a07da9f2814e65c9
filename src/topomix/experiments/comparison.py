"""Training over several topologies, with the same splits, initial models and batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from topomix.checks import whole_number
from topomix.data import LabelledData, label_counts, load_dataset, split
from topomix.experiments.settings import Settings
from topomix.experiments.topologies import Request, parse
from topomix.profile import Profile
from topomix.progress import Progress, part_of, silent


@dataclass(frozen=True, eq=False)
class Comparison:
    """`results` has a row for each topology, seed and evaluation."""

    settings: Settings
    results: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """A row a topology: its last evaluation, averaged over seeds, and how many runs diverged."""
        last = self.results.groupby(["topology", "seed"], sort=False).tail(1)
        by_topology = last.drop(columns="seed").groupby("topology", sort=False)
        summary = by_topology.mean(skipna=False)
        return summary.assign(
            degree=by_topology["degree"].max(),
            peers=by_topology["peers"].max(),
            accuracy_std=by_topology["accuracy_mean"].std(),
            diverged=by_topology["diverged"].sum(),
        )


def compare(settings: Settings, progress: Progress = silent) -> Comparison:
    """Run every topology of `settings` for every seed."""
    seeds = range(settings.first_seed, settings.first_seed + whole_number("seeds", settings.seeds, 1))
    for label in settings.topologies:
        parse(label, settings.degree)
    data = load_dataset(settings.data, settings.data_dir)
    histories = [
        history
        for done, seed in enumerate(seeds)
        for history in _one_seed(settings, data, seed, part_of(progress, done, len(seeds)))
    ]
    return Comparison(settings, pd.concat(histories, ignore_index=True))


def _one_seed(settings: Settings, data: LabelledData, seed: int, progress: Progress) -> Iterator[pd.DataFrame]:
    from topomix.training import simulate
    from topomix.training.models import model_factory

    make_model = model_factory(settings.model, data.train.inputs.shape[1:], data.classes)
    nodes = split(data.train, settings.nodes, settings.split, seed=seed, size=settings.train_size)
    profile = Profile.from_counts(label_counts(nodes, data.classes)).weighted(settings.weighting)
    # All graphs come first, so that one which cannot be built stops the comparison before any training.
    graphs = {}
    for label in settings.topologies:
        build, degree = parse(label, settings.degree)
        graphs[label] = build(Request(profile, degree, seed, settings))
    for done, (label, graph) in enumerate(graphs.items()):
        run = simulate(
            make_model,
            nodes,
            graph,
            test=data.test,
            epochs=settings.epochs,
            lr=settings.lr,
            lr_schedule=settings.lr_schedule,
            batch_size=settings.batch_size,
            eval_every=settings.eval_every,
            seed=seed,
            weighting=settings.weighting,
            progress=part_of(progress, done, len(graphs)),
        )
        history = run.history.assign(degree=run.degree, peers=run.peers, diverged=run.diverged)
        history.insert(0, "topology", label)
        history.insert(1, "seed", seed)
        yield history
