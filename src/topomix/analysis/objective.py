"""The one-step scores of Le Bars et al.: bias, and the objective g that STL-FW minimises."""

from topomix.arrays import Floats, Matrix, squared_norm

DEFAULT_LAM = 0.1


def bias(matrix: Matrix, deviations: Floats) -> float:
    """‖WC‖²/n: how far each neighbourhood's mix of labels lies from the overall one."""
    return squared_norm(matrix @ deviations) / len(deviations)


def variance(matrix: Matrix) -> float:
    """‖W − J‖²/n: the share of independent noise that one step leaves. g = bias + λ · variance."""
    return max(0.0, (squared_norm(matrix.data) - 1) / int(matrix.shape[0]))
