"""Nodes that send harmful messages, and defences against them. For simulations in one process, on the CPU."""

from topomix.training.adversaries.attacks import ATTACKS, Attack, lying_profile
from topomix.training.adversaries.audit import Audit
from topomix.training.adversaries.defenses import Clipping, TrimmedMean

__all__ = ["ATTACKS", "Attack", "Audit", "Clipping", "TrimmedMean", "lying_profile"]
