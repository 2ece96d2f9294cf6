"""A rig's cameras and static transforms, and their ROS messages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.poses import is_rigid
from reeds_ros.geometry.rotations import from_quaternions, quaternion_xyzw
from reeds_ros.geometry.vignette import Vignette
from reeds_ros.log.messages import (
    CAMERA_INFO,
    TF_MESSAGE,
    header_message,
    message_class,
    serialize,
)

_TRANSPORTS = ("compressed", "compressedDepth", "encoded")


@dataclass(frozen=True, eq=False)
class Transform:
    """`parent_from_child` is a rigid 4x4 in metres, which maps points in `child` to `parent`."""

    parent: str
    child: str
    parent_from_child: NDArray[np.float64]

    def __post_init__(self) -> None:
        matrix = np.array(self.parent_from_child, dtype=np.float64)
        object.__setattr__(self, "parent_from_child", matrix)
        usable = matrix.shape == (4, 4) and np.isfinite(matrix).all()
        if not (
            usable and np.allclose(matrix[3], (0, 0, 0, 1)) and is_rigid(matrix[np.newaxis])[0]
        ):
            raise UsageError(f"the transform from {self.child} to {self.parent} is not a rigid 4x4")

    @classmethod
    def from_message(cls, message: Any) -> Self:  # noqa: ANN401
        """Of a geometry_msgs/TransformStamped. Raises ValueError if its quaternion is zero."""
        t, q = message.transform.translation, message.transform.rotation
        (matrix,) = from_quaternions(np.array([[t.x, t.y, t.z]]), np.array([[q.x, q.y, q.z, q.w]]))
        return cls(message.header.frame_id, message.child_frame_id, matrix)

    def to_message(self, stamp_ns: int) -> object:
        transform = message_class("geometry_msgs/msg/Transform")(
            message_class("geometry_msgs/msg/Vector3")(*self.parent_from_child[:3, 3]),
            message_class("geometry_msgs/msg/Quaternion")(*quaternion_xyzw(self.parent_from_child)),
        )
        stamped = message_class("geometry_msgs/msg/TransformStamped")
        return stamped(header_message(stamp_ns, self.parent), self.child, transform)


@dataclass(frozen=True, eq=False)
class Calibration:
    """`cameras` and `vignettes` are by image topic. In `transforms`, no frame has two parents.

    `time_offsets_ns`, by topic, is what to add to a stream's stamps to get the time of the poses.
    """

    cameras: Mapping[str, Camera] = field(default_factory=dict)
    transforms: Sequence[Transform] = ()
    time_offsets_ns: Mapping[str, int] = field(default_factory=dict)
    vignettes: Mapping[str, Vignette] = field(default_factory=dict)

    def __post_init__(self) -> None:
        children = set()
        for transform in self.transforms:
            if transform.child in children:
                raise UsageError(f"the frame {transform.child} has two parents")
            children.add(transform.child)
        for child in children:
            self._root_from(child)

    def transform(self, target_frame: str, source_frame: str) -> NDArray[np.float64] | None:
        """The 4x4 target_from_source, or None if no static transforms connect the two."""
        target_root, root_from_target = self._root_from(target_frame)
        source_root, root_from_source = self._root_from(source_frame)
        if target_root != source_root:
            return None
        if target_frame == source_frame:
            return np.eye(4)
        return np.linalg.solve(root_from_target, root_from_source).astype(np.float64)

    def remounted(self, frame: str, target_frame: str, pose: NDArray[np.float64]) -> Self:
        """With `pose` as target_from_frame, by moving the branch that holds `frame` alone.

        So a camera's body follows its optical frame. The two frames must be connected, and
        `target_frame` must not hang from `frame`.
        """
        above = {transform.child: transform for transform in self.transforms}
        trunk = [target_frame]
        while trunk[-1] in above:
            trunk.append(above[trunk[-1]].parent)
        if frame in trunk:
            raise UsageError(f"the frame {target_frame} hangs from {frame}, and would move with it")
        mount = above[frame]
        while mount.parent not in trunk and mount.parent in above:
            mount = above[mount.parent]
        parent_from_target = self.transform(mount.parent, target_frame)
        frame_from_child = self.transform(frame, mount.child)
        assert parent_from_target is not None
        assert frame_from_child is not None
        moved = replace(mount, parent_from_child=parent_from_target @ pose @ frame_from_child)
        return replace(self, transforms=[moved if t is mount else t for t in self.transforms])

    def tf_static(self, stamp_ns: int = 0) -> bytes:
        """The transforms as one tf2_msgs/TFMessage, in CDR."""
        transforms = [transform.to_message(stamp_ns) for transform in self.transforms]
        return serialize(message_class(TF_MESSAGE)(transforms))

    def _root_from(self, frame: str) -> tuple[str, NDArray[np.float64]]:
        above = {transform.child: transform for transform in self.transforms}
        matrix = np.eye(4)
        for _ in range(len(above) + 1):
            if frame not in above:
                return frame, matrix
            frame, matrix = above[frame].parent, above[frame].parent_from_child @ matrix
        raise UsageError(f"the transforms form a loop through the frame {frame}")


def camera_info_topic(image_topic: str) -> str:
    """Where ROS's convention puts it: /bow/camera_info for /bow/image and /bow/image/compressed."""
    *namespace, name = image_topic.split("/")
    if name in _TRANSPORTS and any(namespace):
        namespace.pop()
    return "/".join([*namespace, "camera_info"])


def camera_info(camera: Camera, stamp_ns: int) -> bytes:
    """A sensor_msgs/CameraInfo in CDR."""
    return serialize(
        message_class(CAMERA_INFO)(
            header_message(stamp_ns, camera.frame_id),
            camera.height,
            camera.width,
            camera.distortion_model,
            *(np.array(values, np.float64) for values in (camera.d, camera.k, camera.r, camera.p)),
            binning_x=0,
            binning_y=0,
            roi=message_class("sensor_msgs/msg/RegionOfInterest")(0, 0, 0, 0, False),
        )
    )


def camera_from_info(info: Any) -> Camera:  # noqa: ANN401
    """The camera whose pictures the stream holds, so after the region of interest and binning."""
    k, d, r, p = (tuple(values.tolist()) for values in (info.k, info.d, info.r, info.p))
    camera = Camera(
        info.header.frame_id, info.width, info.height, k, d, r, p, info.distortion_model
    )
    roi, binning = info.roi, max(1, info.binning_x)
    if binning != max(1, info.binning_y):
        raise ValueError(f"binning of {info.binning_x} by {info.binning_y} is not supported")
    size = ((roi.width or info.width) // binning, (roi.height or info.height) // binning)
    if size == (info.width, info.height):
        return camera
    return camera.resampled(size, (roi.x_offset, roi.y_offset), 1 / binning)
