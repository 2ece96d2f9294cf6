"""The nodes of the baselines `sea_plane_depth`, `sea_plane_video_depth` and `_sparse_depth`."""

import numpy as np
from numpy.typing import NDArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from reeds_ros.algorithm import AlgorithmNode, Frame, Prompt
from reeds_ros.algorithm.messages import cloud_message, image_message
from reeds_ros.baselines.sea_plane import Leveller, SeaView, Vector, find_waterline, up_from_horizon
from reeds_ros.baselines.settings import declare_max_pixels, declare_number
from reeds_ros.errors import UsageError
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.messages import TF_STATIC_TOPIC, nanoseconds

_BOAT = "base_link"
_LEVEL = np.array([0.0, -1.0, 0.0])
_USUAL_HEIGHT_M = 2.0


class _SeaPlaneNode(AlgorithmNode):
    def __init__(self, name: str, **options: object) -> None:
        super().__init__(name, **options)
        self._height_m = declare_number(
            self, "height_m", 0.0, (0, 1000), "above the water; 0 for the height above base_link"
        )
        self._farthest_m = declare_number(
            self, "farthest_m", 200.0, (1, 1e6), "no answer is farther"
        )
        self._is_open_sea = declare_number(
            self, "open_sea", 0, (0, 1), "1 takes the waterline for the horizon"
        )
        self._max_pixels = declare_max_pixels(self, 200_000)
        self._transforms: dict[str, Transform] = {}
        self.answers = self.create_result_publisher()
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(TFMessage, TF_STATIC_TOPIC, self._on_transforms, latched)

    def _on_transforms(self, message: TFMessage) -> None:
        for each in message.transforms:
            self._transforms[each.child_frame_id] = Transform.from_message(each)

    def boat_from(self, frame_id: str) -> NDArray[np.float64] | None:
        return Calibration(transforms=list(self._transforms.values())).transform(_BOAT, frame_id)

    def view(self, frame: Frame, up_in_boat: Vector | None = None) -> SeaView:
        k = np.reshape(frame.camera_info.k, (3, 3))
        if not k[0, 0] > 0:
            raise UsageError("the sea plane needs a calibrated camera, and this one has no K")
        up, height_m = _LEVEL, self._height_m
        if (mount := self.boat_from(frame.header.frame_id)) is not None:
            up = mount[2, :3] if up_in_boat is None else up_in_boat @ mount[:3, :3]
            height_m = height_m or float(mount[2, 3])
        if mount is None or height_m <= 0:
            height_m = self._height_m or _USUAL_HEIGHT_M
            self.get_logger().warning(
                f"no static transform puts the camera above {_BOAT}, so it is taken to be "
                f"{'level and ' * (mount is None)}{height_m:g} m up",
                once=True,
            )
        waterline_px = find_waterline(frame.pixels, self._max_pixels)
        if self._is_open_sea and waterline_px is not None:
            up = up_from_horizon(k, waterline_px)
        return SeaView(k, up, height_m, self._farthest_m, waterline_px)

    def answer_all(self, frame: Frame, view: SeaView) -> None:
        y_px, x_px = (np.arange(side, dtype=np.float32) for side in frame.pixels.shape)
        self.answers.publish(image_message(frame.header, view.depths_m(x_px, y_px[:, np.newaxis])))


class SeaPlaneDepth(_SeaPlaneNode):
    task = "monocular_depth"

    def __init__(self, **options: object) -> None:
        super().__init__("sea_plane_depth", **options)
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")

    def on_frame(self, frame: Frame) -> None:
        self.answer_all(frame, self.view(frame))


class SeaPlaneVideoDepth(_SeaPlaneNode):
    task = "video_depth"

    def __init__(self, **options: object) -> None:
        super().__init__("sea_plane_video_depth", **options)
        self._leveller = Leveller(np.array([0.0, 0.0, 1.0]))
        self._boat_from_imu: NDArray[np.float64] | None = None
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")
        if declare_number(self, "imu", 0, (0, 1), "1 follows roll and pitch with the role imu"):
            self.create_loaned_subscription("imu", self.on_imu)

    def on_imu(self, imu: Imu) -> None:
        if self._boat_from_imu is None:
            self._boat_from_imu = self.boat_from(imu.header.frame_id)
        if self._boat_from_imu is None:
            raise UsageError(f"no static transform leads from {imu.header.frame_id} to {_BOAT}")
        rate = imu.angular_velocity
        rate_rad_s = self._boat_from_imu[:3, :3] @ (rate.x, rate.y, rate.z)
        self._leveller.turn(nanoseconds(imu.header.stamp), rate_rad_s)

    def on_frame(self, frame: Frame) -> None:
        self.answer_all(frame, self.view(frame, self._leveller.up))


class SeaPlaneSparseDepth(_SeaPlaneNode):
    task = "sparse_depth"

    def __init__(self, **options: object) -> None:
        super().__init__("sea_plane_sparse_depth", **options)
        self.create_loaned_subscription("prompt", self.on_prompt, encoding="mono8")

    def on_prompt(self, prompt: Prompt) -> None:
        x_px, y_px = prompt.pixels_px.astype(np.float32).T
        depths_m = self.view(prompt.frames[-1]).depths_m(x_px, y_px)
        cloud = cloud_message(prompt.header, {"u": x_px, "v": y_px, "depth": depths_m})
        self.answers.publish(cloud, prompt=prompt)
