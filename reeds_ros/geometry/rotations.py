"""Poses from quaternions, and between poses.

SciPy is imported late, since that takes a quarter of the start of a scorer that may have no poses.
"""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.poses import Poses, inverse


def from_quaternions(positions_m: NDArray[np.float64], xyzw: NDArray[np.float64]) -> Poses:
    """Quaternions are normalised, and none may be zero."""
    from scipy.spatial.transform import Rotation

    poses = np.tile(np.eye(4), (len(positions_m), 1, 1))
    if len(poses):
        poses[:, :3, :3] = Rotation.from_quat(xyzw).as_matrix()
        poses[:, :3, 3] = positions_m
    return poses


def quaternion_xyzw(pose: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of the nearest rotation, by Bar-Itzhack's method, and so without the wait for SciPy.

    It is rounded, so that a bag's id does not hang on the last bit of the arithmetic.
    """
    turn, form = pose[:3, :3], np.empty((4, 4))
    form[:3, :3], form[3, 3] = turn + turn.T - np.trace(turn) * np.eye(3), np.trace(turn)
    form[3, :3] = form[:3, 3] = (turn - turn.T)[[2, 0, 1], [1, 2, 0]]
    xyzw = np.linalg.eigh(form)[1][:, -1].round(13)
    return np.asarray(xyzw * np.sign(next(each for each in np.roll(xyzw, 1) if each)) + 0.0)


def interpolate(before: Poses, after: Poses, shares: NDArray[np.float64]) -> Poses:
    """The poses that are `shares` of the way along the straight line and the shortest turn."""
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_matrix((inverse(before) @ after)[:, :3, :3]).as_rotvec()
    poses = before.copy()
    poses[:, :3, :3] = before[:, :3, :3] @ Rotation.from_rotvec(turns * shares[:, None]).as_matrix()
    poses[:, :3, 3] += (after[:, :3, 3] - before[:, :3, 3]) * shares[:, None]
    return poses
