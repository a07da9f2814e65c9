"""From a Profile to a Topology."""

from topomix.learning.entry import METHODS, learn

__all__ = ["METHODS", "learn"]
