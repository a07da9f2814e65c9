"""Seeded inputs."""

import numpy as np


def shard_counts(n, seed, classes=10, shards=2):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n * shards) * classes // (n * shards)).reshape(n, shards)
    counts = np.zeros((n, classes))
    np.add.at(counts, (np.arange(n)[:, None], labels), 250)
    return counts


def dirichlet_counts(n, seed, classes=10, concentration=0.1):
    return np.random.default_rng(seed).dirichlet(np.full(classes, concentration), n)


def asymmetric_matrix(n, seed):
    """Doubly stochastic, connected, with unequal weights and far from its transpose."""
    rng = np.random.default_rng(seed)
    identity = np.eye(n)
    return 0.2 * identity + 0.5 * np.roll(identity, 1, axis=1) + 0.3 * identity[rng.permutation(n)]
