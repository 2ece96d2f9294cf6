"""Turns a step's descriptors into the ordinary messages that an unmodified node takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reeds_ros.geometry import Camera
from reeds_ros.lending.pool import BorrowedPool
from reeds_ros.lending.protocol import DESCRIPTOR, RELEASE
from reeds_ros.log import messages
from reeds_ros.log.arrays import with_array
from reeds_ros.log.calibration import camera_info
from reeds_ros.log.image_messages import image_message
from reeds_ros.tasks import ROLES, Delivery

_DECODED_TYPES = {
    Delivery.FRAME: messages.IMAGE,
    Delivery.CLOUD: messages.POINT_CLOUD,
    Delivery.TURN: messages.RADAR_SCAN,
}


def ordinary_type(role: str) -> str:
    return _DECODED_TYPES.get(ROLES[role].delivery, ROLES[role].types[0])


class Copy(NamedTuple):
    """One input of one step: pairs of topic and CDR, and what ends its loan, if it has one."""

    stamp_ns: int
    messages: list[tuple[str, bytes]]
    release: bytes


@dataclass(frozen=True)
class Copier:
    """`description` is the input's entry in CONNECT."""

    number: int
    description: Mapping[str, Any]
    pool: BorrowedPool | None
    topic: str
    info_topic: str | None

    def copy(self, body: bytes, start: int) -> tuple[Copy, int]:
        """Of the descriptor at `start`. Also returns where the next one starts."""
        slot, message_bytes, lent_bytes, stamp_ns, *_ = DESCRIPTOR.unpack_from(body, start)
        end = start + DESCRIPTOR.size + message_bytes
        message = body[start + DESCRIPTOR.size : end]
        if self.pool is None:
            return Copy(stamp_ns, [(self.topic, message)], b""), end
        lent = np.ndarray(lent_bytes, np.uint8, self.pool.memory, slot * self.pool.slot_bytes)
        described, made = self.description, []
        if "camera" in described:
            camera = Camera(**described["camera"])
            if self.info_topic:
                made.append((self.info_topic, camera_info(camera, stamp_ns)))
            pixels = lent.view(described["dtype"]).reshape(described["shape"])
            message = image_message(stamp_ns, camera.frame_id, pixels, described["encoding"])
        else:
            layout = messages.deserialize(message, described["type"])
            message = messages.serialize(with_array(layout, lent))
        return Copy(stamp_ns, [*made, (self.topic, message)], RELEASE.pack(self.number, slot)), end
