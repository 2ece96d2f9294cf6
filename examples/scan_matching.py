"""Lidar odometry by point-to-plane ICP, for lidar.py and lidar_subscriber.py."""

from collections import deque

import numpy as np
from geometry_msgs.msg import PoseStamped
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

VOXEL_M = 1.0
MOST_FITTED = 2000
NEIGHBOURS = 10
SWEEPS_IN_MAP = 5


class ScanMatcher:
    """Fits each sweep to the last few. It does not correct for the motion within a sweep."""

    def __init__(self):
        self.world_from_lidar, self.motion = np.eye(4), np.eye(4)
        self.sweeps = deque(maxlen=SWEEPS_IN_MAP)

    def locate(self, stamp, points):
        """Takes a structured array with the fields x, y and z, and returns a PoseStamped."""
        points = np.column_stack([points[axis].ravel() for axis in "xyz"]).astype(float)
        points = thinned(points[np.isfinite(points).all(axis=1)])
        pose = self.world_from_lidar @ self.motion
        if len(points) > NEIGHBOURS:
            if self.sweeps:
                pose = fit(
                    points[:: 1 + len(points) // MOST_FITTED], np.concatenate(self.sweeps), pose
                )
            self.sweeps.append(moved(points, pose))
        self.motion = np.linalg.inv(self.world_from_lidar) @ pose
        self.world_from_lidar = pose

        answer = PoseStamped()
        answer.header.stamp, answer.header.frame_id = stamp, "odom"
        p, q = answer.pose.position, answer.pose.orientation
        p.x, p.y, p.z = pose[:3, 3].tolist()
        q.x, q.y, q.z, q.w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
        return answer


def fit(points, world_points, pose):
    """Improves `pose` until the points lie on the planes round their nearest world points."""
    tree = KDTree(world_points)
    for tolerance_m in (1.0, 1.0, 0.5, 0.2, 0.1):
        placed = moved(points, pose)
        near = world_points[tree.query(placed, NEIGHBOURS)[1]]
        centres = near.mean(axis=1)
        spread = near - centres[:, None]
        squares, axes = np.linalg.eigh(spread.transpose(0, 2, 1) @ spread)
        normals, is_flat = axes[:, :, 0], squares[:, 0] < 0.05 * squares[:, 1]
        errors_m = np.sum((centres - placed) * normals, axis=1)
        weights = is_flat / (1 + (errors_m / tolerance_m) ** 2)  # Other boats move.
        slopes = np.hstack([np.cross(placed - pose[:3, 3], normals), normals])
        step = np.linalg.lstsq(slopes * weights[:, None], errors_m * weights, rcond=None)[0]
        pose[:3, :3] = Rotation.from_rotvec(step[:3]).as_matrix() @ pose[:3, :3]
        pose[:3, 3] += step[3:]
    return pose


def thinned(points):
    """One point of each voxel."""
    voxels = np.floor(points / VOXEL_M) @ (1, 2**12, 2**24)
    return points[np.unique(voxels, return_index=True)[1]]


def moved(points, pose):
    return points @ pose[:3, :3].T + pose[:3, 3]
