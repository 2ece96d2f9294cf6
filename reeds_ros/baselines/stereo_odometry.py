"""The `stereo_odometry` baseline's node."""

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import pose_message
from reeds_ros.baselines.settings import declare_max_pixels, declare_number
from reeds_ros.baselines.stereo_tracking import MAX_CORNERS, MAX_PIXELS, StereoTracker
from reeds_ros.errors import UsageError


class StereoOdometry(AlgorithmNode):
    task = "odometry"

    def __init__(self, **options: object) -> None:
        super().__init__("stereo_odometry", **options)
        self._limits = (
            declare_number(self, "max_corners", MAX_CORNERS, (50, 5000), "corners tracked"),
            declare_max_pixels(self, MAX_PIXELS),
        )
        self._tracker: StereoTracker | None = None
        self._poses = self.create_result_publisher()
        self.create_loaned_subscription(["left", "right"], self.on_pair, encoding="mono8")

    def on_pair(self, left: Frame, right: Frame) -> None:
        if self._tracker is None:
            baseline_m = _baseline_m(left.camera_info, right.camera_info)
            k = np.reshape(left.camera_info.k, (3, 3))
            self._tracker = StereoTracker(k, baseline_m, *self._limits)
        pose = self._tracker.track(left.pixels, right.pixels)
        self._poses.publish(pose_message(Header(stamp=left.header.stamp, frame_id="odom"), pose))

    def on_run_end(self) -> None:
        if self._tracker and (restarts := self._tracker.restarts):
            self.get_logger().warning(f"lost track and held its pose on {restarts} frames")


def _baseline_m(left: CameraInfo, right: CameraInfo) -> float:
    is_rectified = np.allclose(left.k, right.k) and not any([*left.d, *right.d])
    if not (is_rectified and left.k[0] > 0 and left.p[3] > right.p[3]):
        raise UsageError(
            "stereo odometry needs a rectified pair: two camera infos with the same K, no "
            "distortion, and the baseline in the right one's P"
        )
    return float((left.p[3] - right.p[3]) / left.k[0])
