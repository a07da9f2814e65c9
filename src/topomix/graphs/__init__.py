"""Topologies that do not look at the data. Each takes a count of nodes, or their names."""

from topomix.graphs.random import random_directed, random_undirected
from topomix.graphs.ring import ring
from topomix.topology import Complete as complete

__all__ = ["complete", "random_directed", "random_undirected", "ring"]
