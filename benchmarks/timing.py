"""Timing on a noisy machine: contenders take turns, and each one's median counts."""

import statistics
import time


def race(*contenders, rounds=5, calls=1):
    """The median seconds a call for each function, after one call to warm up."""
    times = [[] for _ in contenders]
    for contender in contenders:
        contender()
    for _ in range(rounds):
        for contender, record in zip(contenders, times, strict=True):
            # Threads of the previous contender's BLAS spin for a moment after it ends.
            time.sleep(0.2)
            start = time.perf_counter()
            for _ in range(calls):
                contender()
            record.append((time.perf_counter() - start) / calls)
    return [statistics.median(record) for record in times]
