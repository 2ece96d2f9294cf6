"""The Sim3 ATE by SciPy, apart from the product's scorer."""

import numpy as np
from scipy.spatial import procrustes


def sim3_ate_m(true_m, estimated):
    size_m = np.sqrt(((true_m - true_m.mean(0)) ** 2).sum(1).mean())
    return size_m * np.sqrt(procrustes(true_m, estimated)[2])


def straight_ate_m(true_m):
    """Of motion in a straight line at constant speed."""
    return sim3_ate_m(true_m, np.outer(np.arange(len(true_m)), [1.0, 0.0, 0.0]))
