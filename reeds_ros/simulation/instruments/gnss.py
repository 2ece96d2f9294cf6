"""An ANavS receiver with an RTK fix, which sends its binary solution and NMEA 0183 on one link."""

import math
import struct
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from reeds_ros.simulation import earth
from reeds_ros.simulation.instruments.instrument import Instrument, Sent
from reeds_ros.simulation.instruments.sentences import (
    bearing_field,
    clock_field,
    position_fields,
    sentence,
)
from reeds_ros.simulation.kinematics import KNOT_M_S, Kinematics, compass_deg
from reeds_ros.simulation.shapes import Points

POSITION_NOISE_M = 0.01
VELOCITY_NOISE_M_S = 0.01
ATTITUDE_NOISE_DEG = 0.03
_ACCELERATION_NOISE_M_S2 = 0.02
# Of a troubled receiver, in each axis: what wanders as multipath does, and the wild fixes.
_WANDER_M, _WANDER_DEG = 0.007, 0.015
_WANDER_PERIODS_S = np.geomspace(8, 400, 24)
_WILD_SHARE, _WILD_M = 0.01, 2.0

_SOLUTION_NS = 20_000_000
_LATENCY_NS = 5_000_000
_GPS_EPOCH_NS = (315_964_800 - 18) * 10**9  # With the leap seconds since.
_WEEK_NS = 7 * 86_400 * 10**9


class Gnss(Instrument):
    """Solutions are of the mount, which is the main antenna: binary at 50 Hz, NMEA at 10 Hz."""

    tick_ns = 100_000_000

    def tick(self, index: int) -> list[Sent]:
        times_ns = range(index * self.tick_ns, (index + 1) * self.tick_ns, _SOLUTION_NS)
        motion = self.installation.follow(times_ns)
        solutions = self._solve(index, motion, np.divide(times_ns, 1e9))
        sent = [
            Sent(time_ns + _LATENCY_NS, self._frame(time_ns, solution))
            for time_ns, solution in zip(times_ns, solutions, strict=True)
        ]
        text = b"".join(map(sentence, self._sentences(times_ns[0], solutions[0])))
        sent.insert(1, Sent(times_ns[0] + _LATENCY_NS, text))
        return sent

    def _solve(self, index: int, motion: Kinematics, times_s: Points) -> Points:
        """(times, 10, 3): the numbers of the binary payload. The base station is at the origin."""
        rng = self.installation.random(index)
        noise = rng.standard_normal((4, *motion.position_m.shape))
        position_m = motion.position_m + POSITION_NOISE_M * noise[0]
        velocity_m_s = motion.velocity_m_s + VELOCITY_NOISE_M_S * noise[1]
        acceleration_m_s2 = motion.in_device(motion.acceleration_m_s2) * (1, -1, -1)
        attitude_deg = motion.attitude_deg + ATTITUDE_NOISE_DEG * noise[3]
        if self.installation.troubled:
            wander = self._wander(times_s)
            is_wild = rng.random((len(times_s), 1)) < _WILD_SHARE
            position_m += _WANDER_M * wander[0] + is_wild * rng.normal(0, _WILD_M, noise[0].shape)
            attitude_deg += _WANDER_DEG * wander[1]
        attitude_deg[:, 0] %= 360
        rows = np.broadcast_arrays(
            earth.geodetic(position_m),
            earth.ecef_m(position_m),
            *(_swap_ned(position_m), POSITION_NOISE_M),
            *(_swap_ned(velocity_m_s), VELOCITY_NOISE_M_S),
            *(acceleration_m_s2 + _ACCELERATION_NOISE_M_S2 * noise[2], _ACCELERATION_NOISE_M_S2),
            *(attitude_deg, ATTITUDE_NOISE_DEG),
        )
        return np.stack(rows, axis=1)

    def _wander(self, times_s: Points) -> Points:
        """(2, times, 3), with a deviation of one."""
        phases_rad = self.installation.random().uniform(
            0, math.tau, (2, 1, 3, len(_WANDER_PERIODS_S))
        )
        waves = np.sin(math.tau * times_s[:, None, None] / _WANDER_PERIODS_S + phases_rad)
        return np.asarray(waves.sum(axis=-1) * math.sqrt(2 / len(_WANDER_PERIODS_S)))

    def _frame(self, time_ns: int, solution: Points) -> bytes:
        payload = struct.pack("<BH", 0, 0)
        for each_ns in (time_ns, 0):
            week, rest_ns = divmod(self.installation.start_ns + each_ns - _GPS_EPOCH_NS, _WEEK_NS)
            payload += struct.pack("<Hd", week, rest_ns / 1e9)
        payload += bytes(2) + solution.astype("<f8").tobytes()
        body = struct.pack("<BBH", 0x02, 0xE0, len(payload)) + payload
        return b"\xb5\x62" + body + bytes([sum(body) % 256, sum(accumulate(body)) % 256])

    def _sentences(self, time_ns: int, solution: Points) -> Iterator[str]:
        utc = self.installation.utc(time_ns)
        clock, place = clock_field(utc), position_fields(*solution[0, :2])
        heights = f"{solution[0, 2] - earth.SEA_LEVEL_M:.3f},M,{earth.SEA_LEVEL_M:.3f},M"
        course = bearing_field(float(compass_deg(_swap_ned(solution[4]))), 2)
        speed_m_s = float(np.hypot(*solution[4, :2]))
        heading_deg, pitch_deg, roll_deg = solution[8]
        attitude = f"{bearing_field(heading_deg, 2)},T,{roll_deg:.2f},{pitch_deg:.2f}"
        yield f"GNZDA,{clock},{utc:%d,%m,%Y},00,00"
        yield f"GNGGA,{clock},{place},4,18,0.7,{heights},1.0,0000"
        yield f"GNRMC,{clock},A,{place},{speed_m_s / KNOT_M_S:.3f},{course},{utc:%d%m%y},,,R"
        yield f"GNVTG,{course},T,,M,{speed_m_s / KNOT_M_S:.3f},N,{speed_m_s * 3.6:.3f},K,R"
        yield f"PASHR,{clock},{attitude},,{f'{ATTITUDE_NOISE_DEG:.3f},' * 3}2,1"


def _swap_ned(vectors: Points) -> Points:
    """Between east-north-up and north-east-down."""
    return vectors[..., (1, 0, 2)] * (1, 1, -1)
