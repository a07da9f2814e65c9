"""Topologies that are not learned. Most take a count of nodes, or their names."""

from topomix.graphs.base import base
from topomix.graphs.exponential import exponential, one_peer_exponential
from topomix.graphs.random import epidemic, random_directed, random_undirected
from topomix.graphs.ring import ring
from topomix.topology import Complete as complete

__all__ = [
    "base",
    "complete",
    "epidemic",
    "exponential",
    "one_peer_exponential",
    "random_directed",
    "random_undirected",
    "ring",
]
