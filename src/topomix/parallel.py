"""Threads for work that releases the interpreter's lock, as NumPy and SciPy do."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_map(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`function` of each task, in order, on as many threads as there are cores."""
    workers = min(len(tasks), _cores())
    if workers <= 1:
        return [function(task) for task in tasks]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, tasks))


def serial_blas() -> AbstractContextManager[Any]:
    """Keep BLAS on the calling thread.

    Its own threads only slow small products down, and they change the order of sums, which would make a
    learned graph depend on the number of cores.
    """
    limits: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limits


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
