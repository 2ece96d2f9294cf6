"""A run's truth as standard messages."""

from collections.abc import Iterator

import numpy as np

from reeds_ros.export.footage import Footage
from reeds_ros.export.tracks import Row
from reeds_ros.log import StoredTrajectory
from reeds_ros.log.messages import header_message, message_class, serialize
from reeds_ros.truth import BoxTruth

ODOMETRY = "nav_msgs/msg/Odometry"
_WORLD_FRAME = "map"


def pose_rows(path: StoredTrajectory, topic: str) -> Iterator[Row]:
    """Odometry, since it names the frame that moves. Its twist is zero."""
    from scipy.spatial.transform import Rotation  # slow to import

    still = _geometry("Vector3", 0.0, 0.0, 0.0)
    twist = _geometry("TwistWithCovariance", _geometry("Twist", still, still), np.zeros(36))
    for stamp_ns, matrix in zip(map(int, path.stamps_ns), path.world_from_body, strict=True):
        pose = _pose(
            matrix[:3, 3].tolist(), Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()
        )
        header = header_message(stamp_ns, _WORLD_FRAME)
        odometry = message_class(ODOMETRY)(header, path.frame_id, pose, twist)
        yield Row(stamp_ns, topic, serialize(odometry))


def box_rows(truth: BoxTruth, footage: Footage, topic: str) -> Iterator[Row]:
    """One message for each labelled frame that is exported, with boxes clipped to the crop."""
    crop, no_pose = footage.crop, _pose([0.0] * 3, [0.0, 0.0, 0.0, 1.0])
    stamps_ns = np.intersect1d(truth.stamps_ns, np.fromiter(footage.stamps_ns(), np.int64))
    boxes_ns = np.ascontiguousarray(truth.boxes["stamp_ns"])
    for stamp_ns in map(int, stamps_ns):
        header, detections = header_message(stamp_ns, footage.camera.frame_id), []
        for box in truth.boxes[slice(*np.searchsorted(boxes_ns, [stamp_ns, stamp_ns + 1]))]:
            corners_px = (np.cumsum(box["xywh_px"].reshape(2, 2), 0) - crop.origin_px) * crop.scale
            low_px, high_px = corners_px.clip(0, crop.size)
            if (high_px > low_px).all() and not box["crowd"]:
                centre = _vision("Pose2D", _vision("Point2D", *(low_px + high_px) / 2), 0.0)
                name = _vision("ObjectHypothesis", truth.class_names[int(box["class_id"])], 1.0)
                results = [_vision("ObjectHypothesisWithPose", name, no_pose)]
                outline = _vision("BoundingBox2D", centre, *(high_px - low_px))
                detections.append(_vision("Detection2D", header, results, outline, ""))
        yield Row(stamp_ns, topic, serialize(_vision("Detection2DArray", header, detections)))


def _pose(position_m: list[float], xyzw: list[float]) -> object:
    pose = _geometry("Pose", _geometry("Point", *position_m), _geometry("Quaternion", *xyzw))
    return _geometry("PoseWithCovariance", pose, np.zeros(36))


def _geometry(name: str, *fields: object) -> object:
    return message_class(f"geometry_msgs/msg/{name}")(*fields)


def _vision(name: str, *fields: object) -> object:
    return message_class(f"vision_msgs/msg/{name}")(*fields)
