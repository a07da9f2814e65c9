"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = csr_array


def squared_norm(values: Floats) -> float:
    """The sum of squares of all entries."""
    return inner(values, values)


def inner(left: Floats, right: Floats) -> float:
    """The sum of the entrywise product, without building that product."""
    return float(np.vdot(left, right))
