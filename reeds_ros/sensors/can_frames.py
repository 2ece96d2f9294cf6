"""NMEA 2000 on the wire: the CAN identifier, SocketCAN's frame, and fast packets."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

_FRAME = struct.Struct(">IB3x8s")
_EXTENDED, _REMOTE, _ERROR = 1 << 31, 1 << 30, 1 << 29
_FIRST_BROADCAST_FORMAT = 240

BUS_ERROR = "CAN error frame"
NOT_NMEA2000 = "CAN frame that is not NMEA 2000"


@dataclass(frozen=True)
class Packet:
    """One frame, or a whole message that was joined from several."""

    can_id: int
    data: bytes = field(repr=False)

    @property
    def source(self) -> int:
        return self.can_id & 0xFF

    @property
    def pgn(self) -> int:
        pgn = self.can_id >> 8 & 0x3FFFF
        return pgn if pgn >> 8 & 0xFF >= _FIRST_BROADCAST_FORMAT else pgn & ~0xFF


def can_id(priority: int, pgn: int, source: int, destination: int = 255) -> int:
    if pgn >> 8 & 0xFF < _FIRST_BROADCAST_FORMAT:
        pgn |= destination
    return priority << 26 | pgn << 8 | source


def unpack_frame(frame: bytes) -> Packet:
    """Of a SocketCAN `can_frame`, big-endian as in pcaps. Raises ValueError with a fixed cause."""
    if len(frame) != _FRAME.size:
        raise ValueError(NOT_NMEA2000)
    flagged_id, length, data = _FRAME.unpack(frame)
    if flagged_id & _ERROR:
        raise ValueError(BUS_ERROR)
    if flagged_id & (_EXTENDED | _REMOTE) != _EXTENDED or length > len(data):
        raise ValueError(NOT_NMEA2000)
    return Packet(flagged_id & ~_EXTENDED, data[:length])


def fast_place(frame: Packet) -> tuple[int, int, int]:
    """The message's counter, the frame's index, and (in frame 0) the number of frames."""
    counter, index = divmod(frame.data[0], 32)
    return counter, index, 1 + frame.data[1] // 7


def join_fast(frames: Sequence[Packet]) -> Packet | None:
    """None if a frame was cut short, which would shift all the fields after it."""
    length = frames[0].data[1]
    data = b"".join(frame.data[1:] for frame in frames)[1 : 1 + length]
    if len(data) < length or any(len(frame.data) < 8 for frame in frames[:-1]):
        return None
    return Packet(frames[0].can_id, data)
