"""Odometry in metres from a rectified stereo pair."""

import cv2
import numpy as np
from geometry_msgs.msg import PoseStamped
from scipy.spatial.transform import Rotation

from reeds_ros.algorithm import AlgorithmNode

MIN_POINTS = 12


class StereoOdometry(AlgorithmNode):
    task = "odometry"

    def __init__(self, **options):
        super().__init__("stereo_odometry", **options)
        self.create_loaned_subscription(["left", "right"], self.on_pair, encoding="mono8")
        self.poses = self.create_result_publisher()
        self.world_from_left = np.eye(4)
        self.previous = None

    def on_pair(self, left, right):
        if self.previous:
            motion = find_motion(*self.previous, left)
            if motion is None:
                self.get_logger().warning("too few points: taking the camera to stand still")
            else:
                self.world_from_left = self.world_from_left @ motion
        self.previous = left, right  # Keeping a frame keeps its loan: nothing is copied.

        answer = PoseStamped()
        answer.header.stamp, answer.header.frame_id = left.header.stamp, "odom"
        p, q = answer.pose.position, answer.pose.orientation
        p.x, p.y, p.z = self.world_from_left[:3, 3]
        q.x, q.y, q.z, q.w = Rotation.from_matrix(self.world_from_left[:3, :3]).as_quat()
        self.poses.publish(answer)


def find_motion(left, right, next_left):
    """The pose of `next_left` in the frame of `left`, or None if too little is seen in both."""
    corners = cv2.goodFeaturesToTrack(left.pixels, 500, 0.02, 10)
    if corners is None:
        return None
    corners = corners[:, 0]
    across, ahead = follow(left, right, corners), follow(left, next_left, corners)
    disparity, rise = (corners - across).T
    good = (disparity > 2) & (abs(rise) < 0.5) & np.isfinite(ahead[:, 0])
    if good.sum() < MIN_POINTS:
        return None

    # The two cameras' P differ by the focal length times the baseline.
    depth_m = (left.camera_info.p[3] - right.camera_info.p[3]) / disparity[good]
    k = left.camera_info.p.reshape(3, 4)[:, :3]
    rays = np.column_stack([corners[good], np.ones(good.sum())]) @ np.linalg.inv(k).T
    found, turn, shift, _ = cv2.solvePnPRansac(
        rays * depth_m[:, None], ahead[good], k, None, iterationsCount=300, reprojectionError=0.5
    )
    if not found:
        return None
    return np.linalg.inv(np.block([[cv2.Rodrigues(turn)[0], shift], [0, 0, 0, 1]]))


def follow(start, end, points):
    """Where the points of one frame are in another; NaN unless they can be followed back too."""
    there, _, _ = cv2.calcOpticalFlowPyrLK(start.pixels, end.pixels, points, None)
    back, _, _ = cv2.calcOpticalFlowPyrLK(end.pixels, start.pixels, there, None)
    return np.where(np.linalg.norm(back - points, axis=1, keepdims=True) < 0.3, there, np.nan)
