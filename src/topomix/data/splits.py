"""Ways of dealing one data set out to nodes."""

import math
from collections.abc import Callable

import numpy as np

from topomix.arrays import Indices
from topomix.checks import choose, whole_number
from topomix.data.examples import Examples
from topomix.errors import TopomixError


def split(examples: Examples, nodes: int, scheme: str, *, seed: int = 0, size: int | None = None) -> list[Examples]:
    """Deal `examples`, or a random `size` of them, to `nodes` nodes. No node is left empty.

    Args:
        scheme: "shards:S" sorts by class, cuts S shards a node and deals them at random. "dirichlet:A" shares
            each class out in proportions drawn from Dirichlet(A), so a small A is more skewed. "iid" deals
            evenly at random.
    """
    name, _, argument = scheme.partition(":")
    deal = choose("split", name, _SCHEMES)
    nodes = whole_number("nodes", nodes, 1)
    size = len(examples) if size is None else whole_number("train size", size, 1)
    if size > len(examples):
        raise TopomixError(f"the train size is {size:,}, but there are only {len(examples):,} examples")
    if nodes > size:
        raise TopomixError(f"{size:,} examples are too few for {nodes:,} nodes")
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    chosen = rng.permutation(len(examples))[:size]
    return [examples.take(chosen[part]) for part in deal(examples.targets[chosen], nodes, argument, rng)]


def _iid(labels: Indices, nodes: int, argument: str, rng: np.random.Generator) -> list[Indices]:
    if argument:
        raise TopomixError(f"the split iid takes no argument, but was given {argument!r}")
    return np.array_split(np.arange(len(labels)), nodes)


def _shards(labels: Indices, nodes: int, argument: str, rng: np.random.Generator) -> list[Indices]:
    if not argument.isdecimal() or (each := int(argument)) < 1:
        raise TopomixError(f"shards:S needs a whole number S of at least 1, as in shards:2, not {argument!r}")
    if nodes * each > len(labels):
        raise TopomixError(f"{len(labels):,} examples are too few for {nodes * each:,} shards")
    shards = np.array_split(np.argsort(labels, kind="stable"), nodes * each)
    hands = rng.permutation(len(shards)).reshape(nodes, each)
    return [np.concatenate([shards[shard] for shard in hand]) for hand in hands]


def _dirichlet(labels: Indices, nodes: int, argument: str, rng: np.random.Generator) -> list[Indices]:
    try:
        concentration = float(argument)
    except ValueError:
        concentration = math.nan
    if not 0 < concentration < math.inf:
        raise TopomixError(f"dirichlet:A needs a number A above 0, as in dirichlet:0.1, not {argument!r}")
    # The labels come shuffled, so giving the first `nodes` out one each leaves no node empty.
    owners = np.arange(len(labels))
    rest, rest_owners = labels[nodes:], owners[nodes:]
    for label in np.unique(rest):
        members = rest == label
        shares = rng.multinomial(members.sum(), rng.dirichlet(np.full(nodes, concentration)))
        rest_owners[members] = np.repeat(np.arange(nodes), shares)
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])


_SCHEMES: dict[str, Callable[[Indices, int, str, np.random.Generator], list[Indices]]] = {
    "shards": _shards,
    "dirichlet": _dirichlet,
    "iid": _iid,
}
