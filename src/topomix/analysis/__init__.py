"""What a topology costs and how well it mixes."""

from topomix.analysis.summary import Analysis, analyze

__all__ = ["Analysis", "analyze"]
