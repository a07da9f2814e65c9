"""What the page needs to draw a graph: a bounded amount, however large the graph is."""

from typing import Any

import numpy as np

from topomix.arrays import Floats, Indices, Matrix
from topomix.profile import Profile
from topomix.topology import Complete, Topology

_MOST_NODES = 100
_MOST_ENTRIES = 20_000
_MOST_PEERS = 30
_MOST_STEPS = 24
_MOST_CLASSES = 10
_LONGEST_NAME = 60


def graph_view(graph: Topology, profile: Profile | None) -> dict[str, Any]:
    """A sample of nodes, in the order of their main class, with their label mixes and their peers at each step."""
    n, rng = len(graph.nodes), np.random.default_rng(0)
    shown = np.sort(rng.choice(n, min(n, _MOST_NODES), replace=False))
    classes, mixes = _label_mixes(profile, n)
    if classes:
        shown = shown[np.lexsort((-mixes[shown].max(axis=1), mixes[shown].argmax(axis=1)))]
    place = dict(zip(shown.tolist(), range(len(shown)), strict=True))
    steps: list[dict[str, Any]] = []
    entries = 0
    senders: list[dict[str, Any]]
    receivers: list[dict[str, Any]]
    while len(steps) < min(graph.period or _MOST_STEPS, _MOST_STEPS) and entries < _MOST_ENTRIES:
        if isinstance(graph, Complete) and n > _MOST_NODES:
            senders = receivers = [{"count": n - 1, "own": 1 / n, "peers": []}] * len(shown)
            mixed = np.tile(mixes.mean(axis=0), (len(shown), 1))
        else:
            matrix = graph.matrix(len(steps))
            senders, receivers = (_peers(w[shown], shown, graph, place) for w in (matrix, matrix.T.tocsr()))
            mixed = matrix[shown] @ mixes
        steps.append({"senders": senders, "receivers": receivers, "after": mixed.round(3).tolist()})
        entries += len(shown) * (1 + len(classes) // 2) + sum(len(node["peers"]) for node in senders + receivers)
    return {
        "total": n,
        "period": graph.period,
        "names": [_short(graph.nodes[node]) for node in shown],
        "classes": classes,
        "before": mixes[shown].round(3).tolist(),
        "steps": steps,
    }


def _label_mixes(profile: Profile | None, n: int) -> tuple[list[str], Floats]:
    """The commonest classes, and the rest as one."""
    if profile is None or profile.kind != "labels":
        return [], np.empty((n, 0))
    if len(profile.columns) <= _MOST_CLASSES:
        return list(map(_short, profile.columns)), profile.rows
    common = np.argsort(-profile.rows.sum(axis=0))[: _MOST_CLASSES - 1]
    rest = profile.rows.sum(axis=1) - profile.rows[:, common].sum(axis=1)
    names = [*(_short(profile.columns[column]) for column in common), f"{len(profile.columns) - len(common):,} others"]
    return names, np.column_stack([profile.rows[:, common], rest.clip(min=0)])


def _peers(rows: Matrix, shown: Indices, graph: Topology, place: dict[int, int]) -> list[dict[str, Any]]:
    """For each row its heaviest peers, as [name, weight, place in the drawing or −1]."""
    result = []
    for row, node in enumerate(shown.tolist()):
        span = slice(*rows.indptr[row : row + 2])
        weights = dict(zip(rows.indices[span].tolist(), rows.data[span].tolist(), strict=True))
        own, heaviest = weights.pop(node, 0.0), sorted(weights, key=lambda peer: -weights[peer])[:_MOST_PEERS]
        peers = [[_short(graph.nodes[peer]), round(weights[peer], 4), place.get(peer, -1)] for peer in heaviest]
        result.append({"count": len(weights), "own": round(own, 4), "peers": peers})
    return result


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
