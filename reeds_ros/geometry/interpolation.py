"""A trajectory's poses at other stamps than its own."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.poses import Poses
from reeds_ros.geometry.rotations import interpolate
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, Trajectory, nearest

MAX_GAP_NS = 250_000_000


def covers(path: Trajectory, stamps_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each stamp is one of the path's, or lies in a gap that is short enough."""
    return _neighbours(path.stamps_ns, stamps_ns)[0] >= 0


def poses_at(path: Trajectory, stamps_ns: NDArray[np.int64]) -> Poses:
    """At stamps that the path `covers`."""
    before, after = _neighbours(path.stamps_ns, stamps_ns)
    poses = path.world_from_body[before]
    if (between := before != after).any():
        start_ns, end_ns = path.stamps_ns[before[between]], path.stamps_ns[after[between]]
        shares = (stamps_ns[between] - start_ns) / (end_ns - start_ns)
        poses[between] = interpolate(poses[between], path.world_from_body[after[between]], shares)
    return poses


def _neighbours(
    path_ns: NDArray[np.int64], stamps_ns: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The poses before and after each stamp: one and the same if exact, and -1 if none."""
    exact = nearest(path_ns, stamps_ns, SAME_STAMP_NS)
    after = np.searchsorted(path_ns, stamps_ns)
    between = (exact < 0) & (after > 0) & (after < len(path_ns))
    between[between] = path_ns[after[between]] - path_ns[after[between] - 1] <= MAX_GAP_NS
    return np.where(between, after - 1, exact), np.where(between, after, exact)
