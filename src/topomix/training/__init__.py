"""Decentralized training. This is the only part of topomix that needs PyTorch."""

from topomix.errors import needs_train_extra

with needs_train_extra():
    from topomix.training.run import Run
    from topomix.training.simulation import simulate

__all__ = ["Run", "simulate"]
