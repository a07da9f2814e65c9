"""The audit's statistic: how poorly a node's declared labels explain what it sends."""

from dataclasses import dataclass

import numpy as np

from topomix.arrays import Floats, Mask
from topomix.parallel import serial_blas

THRESHOLD = 4.0
"""The residual, in medians, past which a node is distrusted."""

_SMOOTHING = 0.9
_LEFT_OUT = 0.2
_REFITS = 3


@dataclass(frozen=True)
class Ledger:
    """`labels` are the (n, K) declared proportions. `averages` is a moving average of each node's sketches."""

    labels: Floats
    averages: Floats

    def note(self, sketches: Floats, trusted: Mask) -> None:
        # A message may be so large that it overflows, which must count against its sender alone.
        bounded = np.nan_to_num(sketches, nan=1e30).clip(-1e30, 1e30)
        self.averages[:] = _SMOOTHING * self.averages + (1 - _SMOOTHING) * (
            bounded - np.median(bounded[trusted], axis=0)
        )

    def residuals(self, trusted: Mask) -> Floats:
        """(n,) distances from the least-squares fit of the averages to the labels, less its worst fifth."""
        # Starting from the averages' own sizes keeps a wild one from bending the first fit toward itself.
        residuals: Floats = np.linalg.norm(self.averages, axis=1)
        for _ in range(_REFITS):
            fitted = trusted & (residuals <= np.quantile(residuals[trusted], 1 - _LEFT_OUT))
            with serial_blas():
                by_class = np.linalg.lstsq(self.labels[fitted], self.averages[fitted])[0]
                residuals = np.linalg.norm(self.averages - self.labels @ by_class, axis=1)
        return residuals
