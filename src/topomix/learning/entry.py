"""The public entry to the learners."""

import numpy as np

from topomix.analysis.objective import DEFAULT_LAM
from topomix.checks import choose, non_negative, whole_number
from topomix.formats.counts import Counts, as_profile
from topomix.learning.assignment import block_size
from topomix.learning.frank_wolfe import stl_fw
from topomix.parallel import serial_blas
from topomix.progress import Progress, silent
from topomix.topology import Complete, Topology, check_size

METHODS = {"stl-fw": stl_fw}


def learn(
    counts: Counts,
    degree: int,
    *,
    method: str = "stl-fw",
    lam: float | None = None,
    seed: int = 0,
    exact: bool | None = None,
    progress: Progress = silent,
) -> Topology:
    """Learn who should average with whom from each node's label counts.

    The result is doubly stochastic, connected and within `degree`, has a positive diagonal, and is the same
    for the same seed.

    Args:
        counts: (n, K) label counts or proportions: an array, a DataFrame, the path of a table or a Profile.
        degree: The most messages that a node sends, and receives, in one step.
        method: "stl-fw".
        lam: λ, the weight of gradient noise against the bias of unlike data; by default 0.1.
        seed: Breaks ties and draws the blocks.
        exact: Solve each assignment whole, in cubic time, or in blocks, in linear time. By default it is
            whole up to 500 nodes.
        progress: Called with the fraction done.

    >>> learn([[9, 0], [0, 9], [9, 0], [0, 9]], degree=1)
    Topology(4 nodes, period 1)
    """
    learner = choose("method", method, METHODS)
    degree, seed = whole_number("degree", degree, 1), whole_number("seed", seed, 0)
    lam = non_negative("lam", DEFAULT_LAM if lam is None else lam)
    profile = as_profile(counts)
    n, columns = profile.rows.shape
    origin = {"method": method, "degree": degree, "lam": lam, "seed": seed, "exact": exact}
    if degree >= n - 1:
        return Complete(profile.nodes, origin)
    check_size(n, degree)
    block = block_size(n, columns, exact)
    with serial_blas():
        edges = learner(profile.deviations(), degree, lam, block, np.random.default_rng(seed), progress)
    return Topology(edges.matrix(), profile.nodes, origin)
