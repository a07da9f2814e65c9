"""Groups of nodes whose data differ in ways that label counts do not show."""

from dataclasses import replace

import numpy as np

from topomix.data.examples import Examples
from topomix.errors import TopomixError

_SWAPPED_CLASSES = 4


def rotated(examples: Examples, group: int, groups: int, classes: int) -> Examples:
    """Images turned by `group`/`groups` of a full circle."""
    from scipy.ndimage import rotate

    if examples.inputs.ndim < 3:
        raise TopomixError(f"rotate needs images, not inputs of shape {examples.inputs.shape[1:]}")
    return replace(examples, inputs=rotate(examples.inputs, 360 * group / groups, (-2, -1), reshape=False, order=1))


def mislabelled(examples: Examples, group: int, groups: int, classes: int) -> Examples:
    """Four classes, which depend on the group, have their labels swapped in two pairs."""
    if examples.targets.dtype.kind == "f":
        raise TopomixError("swap needs class labels, not regression targets")
    order = np.random.default_rng(group).permutation(classes)
    pairs, relabel = order[: min(_SWAPPED_CLASSES, classes // 2 * 2)].reshape(-1, 2), np.arange(classes)
    relabel[pairs] = pairs[:, ::-1]
    return replace(examples, targets=relabel[examples.targets])


SHIFTS = {"rotate": rotated, "swap": mislabelled}
