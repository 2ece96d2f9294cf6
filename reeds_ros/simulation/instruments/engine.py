"""An NMEA 2000 bus with an engine, a fuel tank, a rudder, a log, a sounder and a compass."""

import math
import struct
from collections.abc import Iterator

from reeds_ros.simulation.instruments.instrument import Instrument, Sent
from reeds_ros.simulation.scene import CHANNEL_HALF_WIDTH_M, CHANNEL_RADIUS_M

# SocketCAN's frame, with its id big-endian as in a capture.
FRAME = struct.Struct(">IB3x8s")
EXTENDED = 1 << 31

RPM_PER_M_S = 300.0
COOLANT_K = 355.15
_FUEL_L_H = 42.0
_TANK_L = 800.0
_RUDDER_S = 1.5  # The rudder's angle over the rate of turn.
_ENGINE, _HELM, _SOUNDER = 16, 32, 35
_FRAME_NS = 520_000  # At 250 kbit/s.


def depth_m(east_m: float, north_m: float) -> float:
    """The channel is deepest in the middle."""
    aside = (math.hypot(east_m, north_m) - CHANNEL_RADIUS_M) / CHANNEL_HALF_WIDTH_M
    return 2 + max(1 - aside**2, 0) * (10 + 2 * math.sin(5 * math.atan2(north_m, east_m)))


class EngineBus(Instrument):
    tick_ns = 100_000_000

    def tick(self, index: int) -> list[Sent]:
        time_ns = index * self.tick_ns
        frames = [
            FRAME.pack(EXTENDED | priority << 26 | pgn << 8 | source, 8, data.ljust(8, b"\xff"))
            for priority, pgn, source, payload in self._messages(index)
            for data in ([payload] if len(payload) <= 8 else _fast_packet(payload, index // 5))
        ]
        return [Sent(time_ns + _FRAME_NS * n, frame) for n, frame in enumerate(frames, 1)]

    def _messages(self, index: int) -> Iterator[tuple[int, int, int, bytes]]:
        """Priority, PGN, source and payload, at the standard's rates."""
        time_s = index * self.tick_ns / 1e9
        motion = self.installation.follow([index * self.tick_ns])
        speed_m_s, to_starboard_rad_s = motion.speed_m_s[0], -motion.turn_rad_s[0, 2]
        rudder = round(_RUDDER_S * to_starboard_rad_s * 1e4)
        heading = round(math.radians(motion.attitude_deg[0, 0]) * 1e4)
        rpm = round(4 * RPM_PER_M_S * speed_m_s)
        yield 2, 127488, _ENGINE, struct.pack("<BHHb", 0, rpm, 1200, 0x7F)
        yield 2, 127245, _HELM, struct.pack("<BBhh", 0, 0xF8, 0x7FFF, rudder)
        yield 2, 127250, _HELM, struct.pack("<BHhhB", 0xFF, heading, 0x7FFF, 0x7FFF, 0xFC)
        yield 2, 127251, _HELM, struct.pack("<Bi", 0xFF, round(to_starboard_rad_s / 3.125e-8))
        if index % 5 == 0:
            oil = (4000, 3680)
            running = (round(COOLANT_K * 100), 1420, round(_FUEL_L_H * 10), 1_800_000 + int(time_s))
            rest = (0xFFFF, 0xFFFF, 0xFF, 0, 0, 65, 0x7F)
            yield 2, 127489, _ENGINE, struct.pack("<B3H2hI2HB2H2b", 0, *oil, *running, *rest)
        if index % 10 == 0:
            speed = round(speed_m_s * 100)
            yield 2, 128259, _SOUNDER, struct.pack("<BHHB", 0xFF, speed, speed, 0)
            depth = round(depth_m(*motion.position_m[0, :2]) * 100)
            yield 3, 128267, _SOUNDER, struct.pack("<BIh", 0xFF, depth, 0)
        if index % 25 == 0:
            level = max(0.9 - _FUEL_L_H * time_s / 3600 / _TANK_L, 0)
            tank = struct.pack("<BhI", 0, round(level * 25_000), round(_TANK_L * 10))
            yield 6, 127505, _ENGINE, tank


def _fast_packet(payload: bytes, counter: int) -> list[bytes]:
    data = bytes([len(payload)]) + payload
    starts = enumerate(range(0, len(data), 7))
    return [bytes([counter % 8 << 5 | frame]) + data[at : at + 7] for frame, at in starts]
