"""How long work reports its progress: the library calls back, and never prints."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], None]
"""Called with the fraction of the work that is done, from 0 to 1."""


def silent(fraction: float) -> None:
    """The default: report to nobody."""


def part_of(progress: Progress, done: int, parts: int) -> Progress:
    """The callback for one of several equal parts of a task, of which `done` are finished."""
    return lambda fraction: progress((done + fraction) / parts)
