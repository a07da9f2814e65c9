"""A delay between pairs of tap devices, for kernels with no netem: python -m benchmarks.delay_line MS NEAR FAR ...

The taps pass whole 64 kB segments, so the line costs almost no processor time, and what is measured is latency.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
TAP_WITH_OFFLOAD_HEADER = 0x0002 | 0x1000 | 0x4000
CHECKSUMS_AND_SEGMENTS = 0x01 | 0x02


def open_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", name.encode(), TAP_WITH_OFFLOAD_HEADER))
    fcntl.ioctl(tap, TUNSETOFFLOAD, CHECKSUMS_AND_SEGMENTS)
    return tap


def main(milliseconds, *names):
    taps, waiting = [open_tap(name) for name in names], deque()
    other_end = {tap: taps[index ^ 1] for index, tap in enumerate(taps)}
    # Busy sites must not lengthen the delay.
    os.nice(-10)
    while True:
        for tap in select.select(taps, [], [], max(0, waiting[0][0] - time.monotonic()) if waiting else None)[0]:
            waiting.append((time.monotonic() + float(milliseconds) / 1000, other_end[tap], os.read(tap, 70_000)))
        while waiting and waiting[0][0] <= time.monotonic():
            os.write(*waiting.popleft()[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
