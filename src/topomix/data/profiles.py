"""Profiles of nodes whose labels alone do not show how their data differ."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from topomix.data.examples import BINS, Examples, label_counts
from topomix.errors import TopomixError
from topomix.profile import Profile


def feature_profile(nodes: Sequence[Examples | tuple[Any, Any]], names: Iterable[object] | None = None) -> Profile:
    """Each node's mean features in each class, times that class's share of the node.

    These are the terms of a linear classifier's gradient, so the profile sees skew in labels and features alike.
    """
    parts = _examples(nodes)
    if any(part.targets.dtype.kind == "f" for part in parts):
        raise TopomixError("a feature profile needs class labels; for regression, use target_profile")
    one_hot = np.eye(max(int(part.targets.max(initial=0)) for part in parts) + 1)

    def row(part: Examples) -> Any:
        features = part.inputs.reshape(len(part), -1) * (part.scale or 1.0) + part.offset
        return (one_hot[part.targets].T @ features).ravel() / max(len(part), 1)

    return Profile.from_vectors([row(part) for part in parts], names, sizes=list(map(len, parts)))


def target_profile(
    nodes: Sequence[Examples | tuple[Any, Any]], names: Iterable[object] | None = None, bins: int = BINS
) -> Profile:
    """Each node's share of regression targets in each of `bins` quantiles of all nodes' targets."""
    parts = [Examples(part.inputs, part.targets.astype(np.float64)) for part in _examples(nodes)]
    return Profile.from_counts(label_counts(parts, bins, bins), names)


def _examples(nodes: Sequence[Examples | tuple[Any, Any]]) -> list[Examples]:
    return [
        node if isinstance(node, Examples) else Examples(np.asarray(node[0]), np.asarray(node[1])) for node in nodes
    ]
