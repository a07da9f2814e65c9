"""The paper's two experiments on scalar Gaussian data. Each returns a table of curves."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from topomix.arrays import Floats
from topomix.experiments.settings import Settings
from topomix.experiments.topologies import Contender
from topomix.graphs import ring
from topomix.profile import Profile


def two_colour_ring(nodes: int, deviation: float, means: Sequence[float], draws: int) -> pd.DataFrame:
    """H by sampling, beside its closed form, with weights ½ on self and ¼ on each side."""
    rng = np.random.default_rng(0)
    matrix = 0.75 * ring(nodes).matrix().toarray() + 0.25 * np.eye(nodes) - 1 / nodes
    # Between halves, only the four nodes at a border see the other colour.
    layouts = {
        "alternating": ((-1) ** np.arange(nodes), 0.0),
        "halves": (np.sign(np.arange(nodes) - (nodes - 1) / 2), 1 - 3 / nodes),
    }
    rows = []
    for layout, (colours, unmixed) in layouts.items():
        for mean in means:
            gradients = -2 * rng.normal(mean * colours[:, None], deviation, (nodes, draws))
            closed_form = 4 * deviation**2 * (3 / 8 - 1 / nodes) + 4 * mean**2 * unmixed
            rows.append(
                {
                    "curve": f"H, {layout}",
                    "m": mean,
                    "measured": np.mean((matrix @ gradients) ** 2),
                    "published": closed_form,
                }
            )
            if layout == "alternating":
                rows.append(
                    {"curve": "ζ²", "m": mean, "measured": gradients.mean(axis=1).var(), "published": 4 * mean**2}
                )
    return pd.DataFrame(rows).sort_values("curve", kind="stable", ignore_index=True)


def mean_estimation(
    topologies: Sequence[str],
    spreads: Sequence[float],
    runs: int,
    smallest_step: float,
    step_sizes: int,
    **problem: Any,
) -> pd.DataFrame:
    """The mean and the worst node's squared error, at the best step size for each topology and spread m."""
    grid, rows = np.geomspace(smallest_step, 1, step_sizes), []
    for label in topologies:
        for spread in spreads:
            contender = Contender.parse(label, Settings(lam=1 / (10 * spread**2)))
            errors = np.array([list(_errors(contender, spread, grid, run, **problem)) for run in range(runs)]).mean(
                axis=0
            )
            best = errors[0].argmin()
            rows.append(
                {"curve": label, "m": spread, "measured": errors[0, best], "worst": errors[1, best], "lr": grid[best]}
            )
    return pd.DataFrame(rows)


def _errors(
    contender: Contender,
    spread: float,
    step_sizes: Floats,
    seed: int,
    *,
    nodes: int,
    clusters: int,
    own_concentration: float,
    other_concentration: float,
    start: float,
    steps: int,
) -> Iterator[Floats]:
    """The mean and then the worst error, for each step size. One model a step size trains side by side."""
    rng, centres = np.random.default_rng(seed), np.linspace(-spread, spread, clusters)
    concentrations = np.where(np.eye(clusters), own_concentration, other_concentration)[np.arange(nodes) % clusters]
    profile = Profile.from_counts(rng.gamma(concentrations))
    graph, estimates = contender.build(profile, seed), np.full((nodes, len(step_sizes)), start)
    for step in range(steps):
        samples = rng.normal(rng.multinomial(1, profile.rows) @ centres)[:, None]
        estimates = graph.matrix(step) @ (estimates - 2 * step_sizes * (estimates - samples))
    errors = (estimates - profile.rows.mean(axis=0) @ centres) ** 2
    yield errors.mean(axis=0)
    yield errors.max(axis=0)
