"""Numba's compiler, with one set of options and with the function's type kept."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    # Sums may be reordered, which vectorising needs, but NaN and infinity must survive to show divergence.
    compiler = njit(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", cache=True, **options)
    return cast(Callable[[Function], Function], compiler)
