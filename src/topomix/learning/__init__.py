"""From a Profile to a Topology."""

from topomix.learning.change import update
from topomix.learning.entry import METHODS, learn

__all__ = ["METHODS", "learn", "update"]
