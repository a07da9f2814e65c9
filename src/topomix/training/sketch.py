"""Short random summaries of long rows, which keep their distances and angles on average."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

SKETCH_SIZE = 64
_VALUES_A_PASS = 1_000_000


def sketch(rows: Tensor, seed: int, size: int = SKETCH_SIZE) -> Tensor:
    """(n, size) sums of every `size`-th value, under random signs that the seed fixes.

    This count sketch takes one pass over the rows, where a dense projection would take `size` of them.
    """
    n, length = rows.shape
    signs, whole = _signs(length, seed, rows.dtype, rows.device), length // size * size
    result = rows.new_zeros(n, size)
    result[:, : length - whole] = rows[:, whole:] * signs[whole:]
    width = size * max(1, _VALUES_A_PASS // (n * size))
    for start in range(0, whole, width):
        part = slice(start, min(start + width, whole))
        result += (rows[:, part] * signs[part]).view(n, -1, size).sum(dim=1)
    return result


@lru_cache(maxsize=4)
def _signs(length: int, seed: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.as_tensor(
        np.random.default_rng([seed, length]).choice([-1.0, 1.0], length), dtype=dtype, device=device
    )
