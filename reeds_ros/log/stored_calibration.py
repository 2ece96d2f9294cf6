"""The calibration that a plain bag holds in its messages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.log.calibration import Calibration, Transform, camera_from_info, camera_info_topic
from reeds_ros.log.messages import CAMERA_INFO, FRAME_TYPES, TF_MESSAGE, TF_STATIC_TOPIC

if TYPE_CHECKING:
    from reeds_ros.log.run import Run


class InvalidCalibrationError(DataError):
    """The bag is whole, but what it says of a camera or a transform makes no sense."""


def stored_calibration(run: "Run") -> Calibration:
    """A camera with no camera info beside its image topic is left out."""
    cameras = {
        topic: camera
        for topic, stream in run.streams.items()
        if stream.type in FRAME_TYPES and (camera := stored_camera(run, topic))
    }
    return Calibration(cameras, stored_transforms(run))


def stored_camera(run: "Run", image_topic: str) -> Camera | None:
    topic = camera_info_topic(image_topic)
    if (stream := run.find_stream(topic)) is None or stream.type != CAMERA_INFO:
        return None
    if (message := next(run.messages([topic]), None)) is None:
        return None
    try:
        camera = camera_from_info(run.deserialize(message))
        return replace(camera, frame_id=camera.frame_id.removeprefix("/"))
    except (ValueError, AttributeError) as error:
        raise InvalidCalibrationError(message.path, str(error), place=message.place) from error


def stored_transforms(run: "Run") -> Sequence[Transform]:
    """As in tf2, a frame's latest transform holds, and a leading slash is no part of its name."""
    topics = [
        topic
        for topic in (TF_STATIC_TOPIC, TF_STATIC_TOPIC.lstrip("/"))
        if topic in run.streams and run.streams[topic].type == TF_MESSAGE
    ]
    latest = {}
    for message in run.messages(topics):
        try:
            for stamped in run.deserialize(message).transforms:
                found = Transform.from_message(stamped)
                parent, child = found.parent.removeprefix("/"), found.child.removeprefix("/")
                latest[child] = replace(found, parent=parent, child=child)
        except (ValueError, UsageError) as error:
            cause = f"a transform is invalid: {error}"
            raise InvalidCalibrationError(message.path, cause, place=message.place) from error
    try:
        return Calibration(transforms=list(latest.values())).transforms
    except UsageError as error:
        raise InvalidCalibrationError(run.path, str(error), place=TF_STATIC_TOPIC) from error
