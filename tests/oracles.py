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
