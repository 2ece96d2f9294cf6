"""A radar's turn as a RadarScan, and as a picture."""

from typing import Any

import numpy as np

from reeds_ros.log import messages
from reeds_ros.sensors.halo import SAMPLES_PER_SPOKE
from reeds_ros.sensors.halo_turns import PICTURE_SIZE, RadarTurn

RADAR_SPOKES = "reeds_ros/msg/RadarSpokes"
RADAR_SCAN = "reeds_ros/msg/RadarScan"


def scan_layout(frame_id: str, turn: RadarTurn) -> Any:  # noqa: ANN401
    """A RadarScan without its echoes."""
    return messages.message_class(RADAR_SCAN)(
        header=messages.header_message(turn.stamp_ns, frame_id),
        azimuth_rad=turn.azimuth_rad,
        time_s=turn.time_s,
        range_m=turn.range_m,
        samples_per_spoke=SAMPLES_PER_SPOKE,
        doppler_mode=turn.doppler_mode,
        extras=[],
        echoes=np.empty(0, np.uint8),
    )


def scan_message(frame_id: str, turn: RadarTurn) -> bytes:
    scan = scan_layout(frame_id, turn)
    scan.echoes = turn.echoes().reshape(-1)
    return messages.serialize(scan)


def picture_message(frame_id: str, turn: RadarTurn) -> bytes:
    image = messages.message_class(messages.IMAGE)(
        header=messages.header_message(turn.stamp_ns, frame_id),
        height=PICTURE_SIZE,
        width=PICTURE_SIZE,
        encoding="mono8",
        is_bigendian=0,
        step=PICTURE_SIZE,
        data=turn.picture().reshape(-1),
    )
    return messages.serialize(image)
