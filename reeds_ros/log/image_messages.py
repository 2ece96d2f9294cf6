"""Pixels as a sensor_msgs/Image."""

import numpy as np

from reeds_ros.log.messages import IMAGE, header_message, message_class, serialize
from reeds_ros.log.pictures import Pixels


def image_message(stamp_ns: int, frame_id: str, pixels: Pixels, encoding: str) -> bytes:
    """In CDR. `pixels` is C-contiguous."""
    height, width = pixels.shape[:2]
    data = pixels.reshape(-1).view(np.uint8)
    header = header_message(stamp_ns, frame_id)
    return serialize(
        message_class(IMAGE)(header, height, width, encoding, 0, len(data) // height, data)
    )
