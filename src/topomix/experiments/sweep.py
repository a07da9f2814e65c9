"""How the measures of a learned topology change with its degree."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from topomix.analysis import analyze
from topomix.arrays import squared_norm
from topomix.checks import whole_number
from topomix.errors import TopomixError
from topomix.formats.counts import Counts, as_profile
from topomix.learning import learn
from topomix.learning.start import NoGraphError
from topomix.progress import Progress, part_of, silent

LITTLE_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class Sweep:
    """The measures at each degree, and the degree to choose.

    Attributes:
        table: `peers`, `bias`, `drift`, `g` and `p`, indexed by the degree asked for.
        enough: The smallest degree past which little is gained, or None if the gains go on to the last one.
    """

    table: pd.DataFrame
    enough: int | None


def sweep(
    counts: Counts, degrees: Iterable[int] | None = None, *, progress: Progress = silent, **options: Any
) -> Sweep:
    """Learn a topology at each of `degrees`, by default up to 10, that allows one. `options` go to `learn`.

    The offset that data and noise leave between nodes is about drift + (g − bias)/p. Little is gained past a
    degree if no larger one lowers that by more, for each added message, than 5% of what one unmixed step adds.
    """
    profile = as_profile(counts, relays=options.get("relays", False)).weighted(options.get("weighting"))
    n = len(profile.nodes)
    if degrees is None:
        degrees = range(1, max(min(10, n - 1), 1) + 1)
    asked = sorted({whole_number("degree", degree, 1) for degree in degrees})
    if not asked:
        raise TopomixError("a sweep needs at least one degree")
    found: dict[int, dict[str, Any]] = {}
    for done, degree in enumerate(asked):
        # Links can rule out the lowest degrees.
        with suppress(*((NoGraphError,) if found or degree < asked[-1] else ())):
            graph = learn(profile, degree, progress=part_of(progress, done, len(asked)), **options)
            found[degree] = asdict(analyze(graph, profile))
    asked, rows = list(found), list(found.values())
    table = pd.DataFrame(rows, pd.Index(asked, name="degree"))
    offsets = (table["drift"] + (table["g"] - table["bias"]) / table["p"].clip(lower=1e-12)).to_numpy()
    little = LITTLE_GAIN * (squared_norm(profile.deviations()) / n + rows[0]["lam"])
    # Adding `little` a message makes the degree past which nothing gains that much a minimum.
    best = int(np.argmin(offsets + little * np.array(asked)))
    enough = asked[best] if best < len(asked) - 1 or asked[best] >= n - 1 else None
    return Sweep(table[["peers", "bias", "drift", "g", "p"]], enough)
