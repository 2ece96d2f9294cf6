"""A radar's turn as a RadarScan, and as a picture."""

from reeds_ros.log import messages
from reeds_ros.log.turns import turn_scan
from reeds_ros.sensors.halo_turns import PICTURE_SIZE, RadarTurn


def scan_message(frame_id: str, turn: RadarTurn) -> bytes:
    return messages.serialize(turn_scan(frame_id, turn).message())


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
