"""Stacks of rigid poses, each (N, 4, 4)."""

import numpy as np
from numpy.typing import NDArray

Poses = NDArray[np.float64]

# Far beyond any voyage, and small enough that sums of squares cannot overflow.
MAX_POSITION_M = 1e15


def inverse(poses: Poses) -> Poses:
    inverted = np.zeros_like(poses)
    inverted[:, :3, :3] = poses[:, :3, :3].transpose(0, 2, 1)
    inverted[:, :3, 3] = -np.einsum("nji,nj->ni", poses[:, :3, :3], poses[:, :3, 3])
    inverted[:, 3, 3] = 1
    return inverted


def angles_deg(poses: Poses) -> NDArray[np.float64]:
    """How far each pose turns.

    Taking the sine as well as the trace keeps small angles right when a matrix was rounded.
    """
    r = poses[:, :3, :3]
    axis = np.stack([r[:, 2, 1] - r[:, 1, 2], r[:, 0, 2] - r[:, 2, 0], r[:, 1, 0] - r[:, 0, 1]])
    return np.asarray(np.degrees(np.arctan2(np.linalg.norm(axis, axis=0), np.einsum("nii", r) - 1)))


def lengths_m(poses: Poses) -> NDArray[np.float64]:
    """How far each pose moves."""
    return np.asarray(np.linalg.norm(poses[:, :3, 3], axis=1))


def path_lengths_m(poses: Poses) -> NDArray[np.float64]:
    """The distance travelled from the first pose to each."""
    positions = poses[:, :3, 3]
    return np.cumsum(np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1))


def marks_every(length_m: float, poses: Poses) -> NDArray[np.int64]:
    """The first pose, and each at which `length_m` has been travelled since the mark before."""
    travelled_m = path_lengths_m(poses)
    reached = np.searchsorted(travelled_m, travelled_m + length_m)
    marks, mark = [0], 0
    while (mark := max(mark + 1, int(reached[mark]))) < len(poses):
        marks.append(mark)
    return np.array(marks, np.int64)


def is_rigid(poses: Poses) -> NDArray[np.bool_]:
    """Which poses hold a rotation, allowing for numbers that were written with two decimals."""
    r = np.clip(poses[:, :3, :3], -2, 2)
    off = np.abs(r @ r.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
    return np.asarray((off < 0.02) & (np.linalg.det(r) > 0))
