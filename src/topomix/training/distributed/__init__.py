"""Training across processes and machines, on torch.distributed."""

from topomix.training.distributed.optimizer import gossip
from topomix.training.distributed.processes import join
from topomix.training.distributed.site import train

__all__ = ["gossip", "join", "train"]
