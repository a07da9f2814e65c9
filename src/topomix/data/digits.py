"""The 1,797 8 x 8 digits of Alpaydin and Kaynak that scikit-learn ships, so they need no network."""

from pathlib import Path

import numpy as np

from topomix.data.examples import Examples, LabelledData
from topomix.errors import needs_train_extra


def load(folder: Path | None = None) -> LabelledData:
    """Every fifth image is a test example. Inputs are scaled to about mean 0 and variance 1."""
    with needs_train_extra():
        from sklearn.datasets import load_digits
    digits = load_digits()
    examples = Examples(digits.images[:, None].astype(np.uint8), digits.target.astype(np.int64), 1 / 6, -0.8)
    positions = np.arange(len(examples))
    return LabelledData(examples.take(positions[positions % 5 > 0]), examples.take(positions[::5]), 10)
