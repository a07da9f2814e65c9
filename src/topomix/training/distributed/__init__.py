"""Training across processes and machines, on torch.distributed."""

from topomix.training.distributed.entry import train
from topomix.training.distributed.optimizer import gossip
from topomix.training.distributed.processes import join

__all__ = ["gossip", "join", "train"]
