"""The built-in data sets, by name."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

from topomix.checks import choose
from topomix.data import digits, mnist
from topomix.data.examples import LabelledData

DATASETS: dict[str, Callable[[Path | None], LabelledData]] = {
    "digits": digits.load,
    "mnist": partial(mnist.load, mnist.MNIST, mean=0.1307, deviation=0.3081),
    "fashion-mnist": partial(mnist.load, mnist.FASHION_MNIST, mean=0.2860, deviation=0.3530),
}


def load_dataset(name: str, folder: str | PathLike[str] | None = None) -> LabelledData:
    """A built-in data set, from its official files in `folder`, or else downloaded into the user's cache."""
    return choose("data set", name, DATASETS)(None if folder is None else Path(folder))
