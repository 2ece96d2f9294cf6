"""Gives a stereo pair the rectification that its lenses and mounts call for."""

from dataclasses import replace

from reeds_ros.errors import ReedsError
from reeds_ros.geometry.rectification import rectified_pair
from reeds_ros.log import Calibration


def rectified(calibration: Calibration, left_topic: str, right_topic: str) -> Calibration:
    """With R and P of both cameras set. Raises ReedsError for a pair that cannot be rectified."""
    try:
        for topic in (left_topic, right_topic):
            if topic not in calibration.cameras:
                raise ReedsError(f"the calibration has no camera {topic}")
        left, right = calibration.cameras[left_topic], calibration.cameras[right_topic]
        if (right_from_left := calibration.transform(right.frame_id, left.frame_id)) is None:
            raise ReedsError(f"no transform connects {left.frame_id!r} with {right.frame_id!r}")
        left, right = rectified_pair(left, right, right_from_left)
    except ReedsError as error:
        raise ReedsError(f"{left_topic} and {right_topic} cannot be rectified: {error}") from error
    cameras = {**calibration.cameras, left_topic: left, right_topic: right}
    return replace(calibration, cameras=cameras)
