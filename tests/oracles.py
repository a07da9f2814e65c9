"""Short dense versions of the mathematics, which share no code with the package."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def centred(counts):
    proportions = counts / counts.sum(axis=1, keepdims=True)
    return proportions - proportions.mean(axis=0)


def g(w, c, lam):
    return (np.sum((w @ c) ** 2) + lam * np.sum((w - 1 / len(w)) ** 2)) / len(w)


def assignment_cost(w, c, lam):
    return (w @ c) @ c.T + lam * w


def best_gamma(w, permutation, c, lam):
    d = permutation - w
    curvature = np.sum((d @ c) ** 2) + lam * np.sum(d**2)
    slope = np.sum((w @ c) * (d @ c)) + lam * np.sum(w * d)
    return np.clip(-slope / curvature, 0, 1) if curvature > 1e-20 else 0.0


def stl_fw(c, degree, lam):
    w = identity = np.eye(len(c))
    for _ in range(degree):
        permutation = identity[linear_sum_assignment(assignment_cost(w, c, lam))[1]]
        w = w + best_gamma(w, permutation, c, lam) * (permutation - w)
    return w


def mixing_parameter(cycle):
    product = np.eye(len(cycle[0]))
    for w in cycle:
        product = (w - 1 / len(w)) @ product
    return 1 - np.linalg.norm(product, 2) ** (2 / len(cycle))


def is_connected(cycle):
    reach = (sum(cycle) + np.eye(len(cycle[0])) > 0).astype(float)
    for _ in range(len(reach).bit_length()):
        reach = (reach @ reach > 0).astype(float)
    return reach.all()


def drift(cycle, c, laps=None):
    """By running the recursion until it settles; for one matrix, by its closed form."""
    n = len(c)
    if laps is None:
        (w,) = cycle
        return np.sum(np.linalg.solve(np.eye(n) - w + 1 / n, w @ c) ** 2) / n
    offsets, sizes = np.zeros_like(c), []
    for w in cycle * laps:
        offsets = w @ (offsets + c)
        sizes.append(np.sum(offsets**2) / n)
    return np.mean(sizes[-len(cycle) :])
