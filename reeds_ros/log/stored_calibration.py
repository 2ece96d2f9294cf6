"""The calibration that a plain bag holds in its messages."""

from dataclasses import replace
from typing import TYPE_CHECKING

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.log.calibration import Calibration, Transform, camera_from_info, camera_info_topic
from reeds_ros.log.messages import CAMERA_INFO, FRAME_TYPES, TF_MESSAGE, TF_STATIC_TOPIC

if TYPE_CHECKING:
    from reeds_ros.log.run import Run


def stored_calibration(run: "Run") -> Calibration:
    """A camera with no camera info beside its image topic is left out."""
    cameras = {
        topic: camera
        for topic, stream in run.streams.items()
        if stream.type in FRAME_TYPES and (camera := _camera(run, camera_info_topic(topic)))
    }
    try:
        return Calibration(cameras, _transforms(run))
    except UsageError as error:
        raise DataError(run.path, str(error), place=TF_STATIC_TOPIC) from error


def _camera(run: "Run", topic: str) -> Camera | None:
    if (stream := run.find_stream(topic)) is None or stream.type != CAMERA_INFO:
        return None
    if (message := next(run.messages([topic]), None)) is None:
        return None
    try:
        camera = camera_from_info(run.deserialize(message))
        return replace(camera, frame_id=camera.frame_id.removeprefix("/"))
    except (ValueError, AttributeError) as error:
        raise message.error(str(error)) from error


def _transforms(run: "Run") -> list[Transform]:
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
            raise message.error(f"a transform is invalid: {error}") from error
    return list(latest.values())
