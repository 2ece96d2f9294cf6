"""The `mono_odometry` baseline's node."""

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import header_at, pose_message, stamp_ns_of
from reeds_ros.baselines.cameras import camera_of
from reeds_ros.baselines.settings import declare_max_pixels, declare_number
from reeds_ros.baselines.visual_odometry import (
    MIN_KEY_FRAMES,
    OdometrySettings,
    StampedPose,
    VisualOdometry,
)


class MonoOdometry(AlgorithmNode):
    task = "odometry"

    def __init__(self, **options: object) -> None:
        super().__init__("mono_odometry", **options)
        default = OdometrySettings()
        self._settings = OdometrySettings(
            declare_number(self, "max_corners", default.max_corners, (50, 5000), "corners tracked"),
            declare_number(
                self, "key_frames", default.key_frames, (MIN_KEY_FRAMES, 50), "adjusted together"
            ),
            declare_max_pixels(self, default.max_pixels),
        )
        self._odometry: VisualOdometry | None = None
        self._poses = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")

    def on_frame(self, frame: Frame) -> None:
        if self._odometry is None:
            camera = camera_of(frame)
            self._odometry = VisualOdometry(camera, self._settings)
        self._publish(self._odometry.track(stamp_ns_of(frame.header), frame.pixels))

    def on_run_end(self) -> None:
        if self._odometry is None:
            return
        self._publish(self._odometry.finish())
        if restarts := self._odometry.restarts:
            self.get_logger().warning(f"lost track and held its pose on {restarts} frames")

    def _publish(self, poses: list[StampedPose]) -> None:
        for stamp_ns, pose in poses:
            self._poses.publish(pose_message(header_at(stamp_ns, "odom"), pose))
