"""The topologies that a comparison can name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from topomix import graphs
from topomix.checks import choose, whole_number
from topomix.errors import TopomixError
from topomix.experiments.settings import Settings
from topomix.learning import METHODS, learn
from topomix.profile import Profile
from topomix.topology import Topology


@dataclass(frozen=True)
class Request:
    """What any topology may be built from."""

    profile: Profile
    degree: int
    seed: int
    settings: Settings


def _learned(method: str, request: Request) -> Topology:
    settings = request.settings
    wanted: dict[str, Any] = {"period": settings.period, "undirected": settings.undirected}
    options = {name: value for name, value in wanted.items() if name in METHODS[method].options}
    return learn(request.profile, request.degree, method=method, lam=settings.lam, seed=request.seed, **options)


BUILDERS: dict[str, Callable[[Request], Topology]] = {
    **{method: partial(_learned, method) for method in METHODS},
    "random": lambda r: graphs.random_undirected(r.profile.nodes, r.degree, r.seed),
    "random-directed": lambda r: graphs.random_directed(r.profile.nodes, r.degree, r.seed),
    "epidemic": lambda r: graphs.epidemic(r.profile.nodes, r.degree, r.seed),
    "base": lambda r: graphs.base(r.profile.nodes, r.degree),
    "exponential": lambda r: graphs.exponential(r.profile.nodes),
    "one-peer-exponential": lambda r: graphs.one_peer_exponential(r.profile.nodes),
    "ring": lambda r: graphs.ring(r.profile.nodes),
    "complete": lambda r: graphs.complete(r.profile.nodes),
}


def parse(label: str, default_degree: int) -> tuple[Callable[[Request], Topology], int]:
    """The builder and the degree that a label such as "stl-fw" or "stl-fw:5" stands for."""
    name, colon, degree = label.partition(":")
    if colon and not degree.isdecimal():
        raise TopomixError(f"in the topology {label!r}, what follows the colon must be a degree, as in stl-fw:5")
    return choose("topology", name, BUILDERS), whole_number("degree", int(degree) if colon else default_degree, 1)
