"""Groups of nodes whose data differ in ways that label counts do not show."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np

from topomix.data.examples import Examples
from topomix.errors import TopomixError

_SWAPPED_CLASSES = 4


def rotated(examples: Examples, group: int, groups: int) -> Examples:
    """Images turned by `group`/`groups` of a full circle."""
    from scipy.ndimage import rotate

    if examples.inputs.ndim < 3:
        raise TopomixError(f"rotate needs images, not inputs of shape {examples.inputs.shape[1:]}")
    return replace(examples, inputs=rotate(examples.inputs, 360 * group / groups, (-2, -1), reshape=False, order=1))


def mislabelled(examples: Examples, group: int, groups: int, classes: int) -> Examples:
    """Four classes, which depend on the group, have their labels swapped in two pairs."""
    if examples.targets.dtype.kind == "f":
        raise TopomixError("swap needs class labels, not regression targets")
    relabel = np.arange(classes)
    for one, other in _mistakes(groups, classes)[group]:
        relabel[[one, other]] = other, one
    return replace(examples, targets=relabel[examples.targets])


@cache
def _mistakes(groups: int, classes: int) -> list[list[tuple[int, int]]]:
    """Each group's pairs, spread over classes and pairs so that a class's true label stays its commonest."""
    class_uses, pair_uses = Counter[int](), Counter[tuple[int, int]]()
    mistakes: list[list[tuple[int, int]]] = [[] for _ in range(groups)]
    for own in mistakes:
        for _ in range(min(_SWAPPED_CLASSES, classes) // 2):
            one, *rest = sorted(set(range(classes)).difference(*own), key=lambda label: (class_uses[label], label))
            other = min(rest, key=lambda label: (pair_uses[one, label], class_uses[label]))
            class_uses.update((one, other))
            pair_uses.update(((one, other), (other, one)))
            own.append((one, other))
    return mistakes
