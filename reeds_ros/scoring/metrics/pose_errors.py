"""The errors of an estimated path against the true one. Poses are paired by index."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.poses import Poses, angles_deg, inverse, lengths_m, path_lengths_m

DRIFT_LENGTHS_M = np.arange(100.0, 801.0, 100.0)
DRIFT_STEP_FRAMES = 10


class PoseErrors(NamedTuple):
    translation_m: NDArray[np.float64]
    rotation_deg: NDArray[np.float64]


class Drift(NamedTuple):
    percent: NDArray[np.float64]
    deg_per_m: NDArray[np.float64]


def absolute_errors(estimate: Poses, truth: Poses) -> PoseErrors:
    return PoseErrors(lengths_m(estimate - truth), angles_deg(inverse(truth) @ estimate))


def relative_errors(estimate: Poses, truth: Poses, marks: NDArray[np.int64] | slice) -> PoseErrors:
    """The error of the motion from each marked pose to the next."""
    indexes = np.arange(len(truth))[marks]
    return motion_errors(estimate, truth, indexes[:-1], indexes[1:])


def motion_errors(
    estimate: Poses, truth: Poses, starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> PoseErrors:
    true_motions = inverse(truth[starts]) @ truth[ends]
    errors = inverse(true_motions) @ inverse(estimate[starts]) @ estimate[ends]
    return PoseErrors(lengths_m(errors), angles_deg(errors))


def drift(estimate: Poses, truth: Poses) -> Drift:
    """KITTI's error per distance, for each segment of the true path."""
    travelled_m = path_lengths_m(truth)
    starts, spans_m = np.meshgrid(np.arange(0, len(truth), DRIFT_STEP_FRAMES), DRIFT_LENGTHS_M)
    ends = np.searchsorted(travelled_m, travelled_m[starts] + spans_m, side="right")
    whole = ends < len(truth)
    starts, ends, spans_m = starts[whole], ends[whole], spans_m[whole]
    # The general inverse and the angle by the trace are KITTI's, and on its rounded matrices they
    # decide the fifth digit.
    true_motion = np.linalg.inv(truth[starts]) @ truth[ends]
    errors = np.linalg.inv(estimate[ends]) @ estimate[starts] @ true_motion
    cosines = (np.einsum("nii", errors[:, :3, :3]) - 1) / 2
    turns_deg = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return Drift(100 * lengths_m(errors) / spans_m, turns_deg / spans_m)
