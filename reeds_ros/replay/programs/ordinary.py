"""Turns a step's descriptors into the ordinary messages that an unmodified node takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from reeds_ros.geometry import Camera
from reeds_ros.lending.pool import BorrowedPool
from reeds_ros.lending.protocol import DESCRIPTOR, RELEASE
from reeds_ros.log import messages
from reeds_ros.log.arrays import with_array
from reeds_ros.log.calibration import camera_info
from reeds_ros.log.image_messages import image_message
from reeds_ros.tasks import PROMPT, ROLES, Delivery
from reeds_ros.tasks.roles import delivery_of

_DECODED_TYPES = {
    Delivery.FRAME: messages.IMAGE,
    Delivery.CLOUD: messages.POINT_CLOUD,
    Delivery.TURN: messages.RADAR_SCAN,
    Delivery.PROMPT: messages.PROMPT,
}


def ordinary_type(role: str) -> str:
    return _DECODED_TYPES.get(delivery_of(role)) or ROLES[role].types[0]


class Copy(NamedTuple):
    """One input of one step: pairs of topic and CDR, and what ends its loans.

    A prompt's `frames` are to be given before it.
    """

    stamp_ns: int
    messages: list[tuple[str, bytes]]
    releases: list[bytes]
    frames: Sequence["Copy"] = ()


@dataclass(frozen=True)
class Copier:
    """`description` is the input's entry in CONNECT."""

    number: int
    description: Mapping[str, Any]
    pool: BorrowedPool | None
    topic: str
    info_topic: str | None
    frames_topic: str | None = None

    def copy(self, body: bytes, start: int) -> tuple[Copy, int]:
        """Of the descriptor at `start`. Also returns where the next one starts."""
        if self.description["role"] != PROMPT:
            return self._copy(body, start)
        _, _, _, _, frame_count, _, _ = DESCRIPTOR.unpack_from(body, start)
        prompt, start = replace(self, pool=None)._copy(body, start)
        of_frames, frames = replace(self, topic=self.frames_topic or ""), []
        for _ in range(frame_count):
            frame, start = of_frames._copy(body, start)
            frames.append(frame)
        releases = [each for frame in frames for each in frame.releases]
        return prompt._replace(releases=releases, frames=frames if self.frames_topic else ()), start

    def _copy(self, body: bytes, start: int) -> tuple[Copy, int]:
        slot, message_bytes, lent_bytes, stamp_ns, *_ = DESCRIPTOR.unpack_from(body, start)
        end = start + DESCRIPTOR.size + message_bytes
        message = body[start + DESCRIPTOR.size : end]
        if self.pool is None:
            return Copy(stamp_ns, [(self.topic, message)], []), end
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
        made.append((self.topic, message))
        return Copy(stamp_ns, made, [RELEASE.pack(self.number, slot)]), end
