"""A Velodyne Alpha Prime (VLS-128) at 600 rpm, with the strongest return and a locked PPS."""

import math
import struct
from functools import cache

import numpy as np
import velodyne_decoder
import yaml

from reeds_ros.simulation import earth
from reeds_ros.simulation.instruments.instrument import Installation, Instrument, Sent
from reeds_ros.simulation.instruments.sentences import (
    bearing_field,
    clock_field,
    position_fields,
    sentence,
)
from reeds_ros.simulation.kinematics import KNOT_M_S
from reeds_ros.simulation.scanner import Echoes, Head

POSITION = "position"
PACKET_NS = 173_300
MAX_RANGE_M = 262.0  # A packet has 16 bits of 4 mm for it.
RANGE_NOISE_M = 0.01

_PACKETS = 240  # A tick's, which cover 150 degrees.
_SEQUENCE_S = PACKET_NS / 3e9
_DEGREES_PER_S = 3600
_UNIT_M = 0.004
_SPRAY_SHARE = 0.003  # of a troubled lidar's beams, which come back early
_HOUR_US = 3600 * 10**6
_ECHO = np.dtype([("distance", "<u2"), ("intensity", "u1")])
_BLOCK = np.dtype([("flag", ">u2"), ("azimuth", "<u2"), ("echoes", _ECHO, 32)])
_PACKET = np.dtype([("blocks", _BLOCK, (3, 4)), ("stamp_us", "<u4"), ("factory", "u1", 2)])


class Lidar(Instrument):
    tick_ns = _PACKETS * PACKET_NS

    def __init__(self, installation: Installation) -> None:
        super().__init__(installation)
        self._scanner = installation.scanner(alpha_prime())
        # Fresh numbers for each tick would be slow. Each reads this bank from a random place.
        noise = installation.random().standard_normal(2 * 384 * _PACKETS, np.float32)
        self._noise = noise * (RANGE_NOISE_M / _UNIT_M) + 0.5
        self._pulse: tuple[int | None, bytes] = None, b""

    def tick(self, index: int) -> list[Sent]:
        sequences = 3 * _PACKETS * index + np.arange(3 * _PACKETS)
        azimuths = np.rint(sequences * (_SEQUENCE_S * _DEGREES_PER_S * 100)) % 36_000
        # The boat is posed once a sequence, amid its firings, which take 50 microseconds.
        start_s = (sequences[0] + 0.3) * _SEQUENCE_S
        echoes = self._scanner.scan(start_s, np.radians(azimuths / 100), MAX_RANGE_M)
        times_ns = index * self.tick_ns + PACKET_NS * np.arange(_PACKETS)

        packets = np.zeros(_PACKETS, _PACKET)
        blocks = packets["blocks"]
        blocks["flag"] = 0xFFEE, 0xFFDD, 0xFFCC, 0xFFBB
        blocks["azimuth"] = azimuths.reshape(-1, 3, 1)
        for name, values in self._measure(index, echoes).items():
            blocks["echoes"][name] = values.T.reshape(-1, 3, 4, 32)
        packets["stamp_us"] = (self.installation.start_ns + times_ns + 500) // 1000 % _HOUR_US
        packets["factory"] = 0x37, 0xA1
        data, size = packets.tobytes(), _PACKET.itemsize
        sent = [
            Sent(time_ns + PACKET_NS, data[number * size : (number + 1) * size])
            for number, time_ns in enumerate(times_ns.tolist())
        ]
        return [self._position(index * self.tick_ns), *sent]

    def _measure(self, index: int, echoes: Echoes) -> dict[str, np.ndarray]:
        rng, range_m, strength = self.installation.random(index), echoes.range_m, echoes.strength
        # Water mirrors the beam away, unless a near wave happens to face it.
        tried = rng.integers(range_m.size, size=range_m.size // 32)
        lucky = range_m.take(tried) < rng.exponential(15.0, len(tried))
        water = tried[lucky & (strength.take(tried) == 0)]
        strength.ravel()[water] = rng.uniform(0.01, 0.05, len(water))
        if self.installation.troubled:
            spray = rng.integers(range_m.size, size=round(range_m.size * _SPRAY_SHARE))
            range_m.ravel()[spray] = rng.uniform(0.1, 1, len(spray)) * range_m.take(spray).clip(
                max=30
            )
            strength.ravel()[spray] = rng.uniform(0.01, 0.3, len(spray))
        heard = (strength > 0) & (range_m < MAX_RANGE_M)
        noise = self._noise[rng.integers(range_m.size) :][: range_m.size].reshape(range_m.shape)
        units = np.minimum(range_m, MAX_RANGE_M) * (1 / _UNIT_M) + noise
        return {
            "distance": (np.clip(units, 0, 0xFFFF) * heard).astype(np.uint16),
            "intensity": (strength * 100 * heard).astype(np.uint8),
        }

    def _position(self, time_ns: int) -> Sent:
        """It repeats the sentence that came with the last pulse."""
        pulse_ns = time_ns - (self.installation.start_ns + time_ns) % 10**9
        if pulse_ns != self._pulse[0]:
            motion, utc = self.installation.follow([pulse_ns]), self.installation.utc(pulse_ns)
            place = position_fields(*earth.geodetic(motion.position_m)[0, :2])
            track = f"{motion.speed_m_s[0] / KNOT_M_S:.1f},{bearing_field(motion.course_deg[0])}"
            text = f"GPRMC,{clock_field(utc)},A,{place},{track},{utc:%d%m%y},,,D"
            self._pulse = pulse_ns, sentence(text)
        stamp_us = (self.installation.start_ns + time_ns) // 1000 % _HOUR_US
        data = struct.pack("<187xBB9xIBB2x306s", 38, 42, stamp_us, 2, 0, self._pulse[1])
        return Sent(time_ns, data, POSITION)


@cache
def alpha_prime() -> Head:
    table = velodyne_decoder.Calibration.default_calibs[velodyne_decoder.Model.AlphaPrime]
    lasers = sorted(yaml.safe_load(table.to_string())["lasers"], key=lambda each: each["laser_id"])
    elevations_rad, rotations_rad, lift_m = (
        np.array([laser[f"{key}_correction"] for laser in lasers])
        for key in ("vert", "rot", "vert_offset")
    )
    step_rad = math.radians(_DEGREES_PER_S) * _SEQUENCE_S
    slots = np.arange(128) // 8 + 2 * (np.arange(128) // 64)
    ahead_rad = step_rad * slots / 20 - rotations_rad
    return Head(step_rad, _SEQUENCE_S, elevations_rad, ahead_rad, lift_m)
