"""Explains why a spot is brighter in one frame than in another.

The logarithm of the ratio is a difference of three things: the vignette at the two places, the gain
of the two exposure settings, and the daylight at the two moments, which is taken to wander. The
spot's own brightness cancels, so the scene may be lit in any way.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reeds_ros.calibration.corners import Floats
from reeds_ros.geometry.vignette import TERMS, terms

_ROUNDS = 12
_NOISE, _NOISE_PER_TEXTURE = 0.002, 0.1  # only their ratio counts
_LEAST_WANDER = 1e-4
_BLACK_DEVIATION = 0.01
_LOOSE_DEVIATION = 10.0
_OUTLIER_DEVIATIONS = 4.7
BLACK = len(TERMS)
GAINS = BLACK + 1


@dataclass(frozen=True, eq=False)
class LightFit:
    """`values` are the vignette's coefficients, the BLACK level, and from GAINS on the logarithm of
    each setting's true gain over its reported one, against the first setting's."""

    values: Floats
    covariance: Floats
    rms: float
    outliers: int
    wander: float


def fit_light(
    spots: NDArray[np.void], size: tuple[int, int], settings: NDArray[np.int64], reported: Floats
) -> LightFit:
    """For each shot: the number of its setting, or -1, and the logarithm of its reported gain."""
    shots, light, count = spots["shots"], spots["light"], len(settings)
    by_shot = np.c_[settings[:, None] == np.arange(settings.max() + 1), np.eye(count)]
    signs = np.tile([1.0, -1.0], len(spots))
    differing = sparse.csr_array(
        (signs, shots.ravel(), np.arange(0, len(signs) + 1, 2)), (len(spots), count)
    )
    lens = -np.diff(terms(spots["places_px"], size), axis=1)[:, 0]
    design = np.c_[lens, np.zeros(len(spots)), differing @ by_shot]
    daylight = design.shape[1] - count
    steps = np.diff(np.eye(design.shape[1])[daylight:], axis=0)
    prior = np.full(design.shape[1], _LOOSE_DEVIATION**-2)
    prior[BLACK], prior[GAINS : min(GAINS + 1, daylight)] = _BLACK_DEVIATION**-2, 1e12

    expected = np.hypot(_NOISE, _NOISE_PER_TEXTURE * spots["texture"])
    values, wander, noise, trust = np.zeros(design.shape[1]), 0.1, 10.0, np.ones(len(spots))
    known = differing @ reported
    for done in range(_ROUNDS):
        black = values[BLACK]
        above = (light - black).clip(min=1e-3)
        design[:, BLACK] = 0
        ratios, explained = np.log(above[:, 0] / above[:, 1]) - known, design @ values
        if done:
            # By the ratio that is expected: the measured one shares its noise with the error.
            design[:, BLACK] = (
                -2 * np.sinh((explained + known).clip(-9, 9) / 2) / np.sqrt(above.prod(axis=1))
            )
        targets = ratios + design[:, BLACK] * black
        weighted = design * (trust / (noise * expected) ** 2)[:, None]
        normal = weighted.T @ design + np.diag(prior) + steps.T @ steps / wander**2
        covariance = np.linalg.inv(normal)
        values = covariance @ (weighted.T @ targets)

        errors = targets - design @ values
        noise = max(1.4826 * float(np.median(np.abs(errors / expected))), 0.01)
        trust = (1 - (errors / (_OUTLIER_DEVIATIONS * noise * expected)) ** 2).clip(min=0) ** 2
        # MacKay's rule: the steps' size, over how many of them the data determine.
        determined = len(steps) - np.trace(steps @ covariance @ steps.T) / wander**2
        wander = max(np.linalg.norm(steps @ values) / np.sqrt(max(determined, 1.0)), _LEAST_WANDER)

    # The spots of one pair of frames share the error of its homography.
    pairs = np.unique(shots @ (count, 1), return_inverse=True)[1]
    moves = sparse.csr_array((errors, (pairs, np.arange(len(spots))))) @ weighted @ covariance
    covariance += moves.T @ moves
    rms = float(np.sqrt(np.mean(errors[trust > 0] ** 2)))
    own = slice(daylight)
    return LightFit(values[own], covariance[own, own], rms, int((trust == 0).sum()), float(wander))
