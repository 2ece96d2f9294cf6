"""An Airmar weather station."""

import math

import numpy as np

from reeds_ros.simulation.instruments.instrument import Instrument, Sent
from reeds_ros.simulation.instruments.sentences import bearing_field, sentence
from reeds_ros.simulation.kinematics import KNOT_M_S, compass_deg
from reeds_ros.simulation.motion import Swing
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points

PRESSURE_PA = 101_400
AIR_C = 16.5
HUMIDITY_PERCENT = 68.0
_DEW_POINT_C = 10.6
_GUST_M_S = Swing(0.8, 17.0)
_CHARACTER_NS = 10**10 // 4800


def wind_m_s(scene: Scene, time_s: float) -> Points:
    """The air's velocity. It blows the way that the longest waves go."""
    heading_rad = scene.waves[-1].heading_rad
    speed_m_s = 5.0 + float(_GUST_M_S.value(time_s))
    return np.array([speed_m_s * math.cos(heading_rad), speed_m_s * math.sin(heading_rad), 0.0])


class WeatherStation(Instrument):
    """Wind twice a second, and the rest once, at the pace of 4800 baud."""

    tick_ns = 500_000_000

    def tick(self, index: int) -> list[Sent]:
        time_ns = index * self.tick_ns
        motion = self.installation.follow([time_ns])
        true_m_s = wind_m_s(self.installation.scene, time_ns / 1e9)
        apparent_m_s = motion.in_device(true_m_s - motion.velocity_m_s)[0]
        apparent_deg = math.degrees(math.atan2(apparent_m_s[1], -apparent_m_s[0]))
        heading_deg, pitch_deg, roll_deg = motion.attitude_deg[0]
        from_deg, speed_m_s = float(compass_deg(-true_m_s)), math.hypot(*true_m_s)
        knots = f"{speed_m_s / KNOT_M_S:.1f},N"
        true = f"{bearing_field(from_deg)},T,,M,{knots},{speed_m_s:.1f},M"
        apparent_knots = math.hypot(*apparent_m_s[:2]) / KNOT_M_S
        bodies = [
            f"WIMWV,{bearing_field(apparent_deg)},R,{apparent_knots:.1f},N,A",
            f"WIMWV,{bearing_field(from_deg - heading_deg)},T,{knots},A",
            f"WIMWD,{true}",
        ]
        if index % 2:
            bodies.append(f"YXXDR,A,{pitch_deg:.1f},D,PTCH,A,{roll_deg:.1f},D,ROLL")
        else:
            pressure = f"{PRESSURE_PA / 3386.389:.4f},I,{PRESSURE_PA / 1e5:.4f},B"
            air = f"{AIR_C},C,,,{HUMIDITY_PERCENT},,{_DEW_POINT_C},C"
            bodies.append(f"WIMDA,{pressure},{air},{true}")
        sent = []
        for line in map(sentence, bodies):
            time_ns += len(line) * _CHARACTER_NS
            sent.append(Sent(time_ns, line))
        return sent
