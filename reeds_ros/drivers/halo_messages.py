"""A radar's turn as a RadarScan, and as a picture."""

from reeds_ros.log import messages
from reeds_ros.log.image_messages import image_message
from reeds_ros.log.turns import turn_scan
from reeds_ros.sensors.halo_turns import RadarTurn


def scan_message(frame_id: str, turn: RadarTurn) -> bytes:
    return messages.serialize(turn_scan(frame_id, turn).message())


def picture_message(frame_id: str, turn: RadarTurn) -> bytes:
    return image_message(turn.stamp_ns, frame_id, turn.picture(), "mono8")
