"""An AIS receiver that hears the scene's larger vessels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyais

from reeds_ros.simulation import earth
from reeds_ros.simulation.instruments.instrument import Installation, Instrument, Sent
from reeds_ros.simulation.kinematics import KNOT_M_S, follow
from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.scene import Body, Scene

SHORTEST_M = 8.0
PLEASURE_CRAFT = 37
# No country has the digits 200.
_FIRST_MMSI = 200_555_001

# In ticks, of which 30 make ten seconds.
_TURNING, _SLOW, _STATIC = 10, 540, 1080

_Report = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Station:
    """Class A if the vessel is under way, and class B if at anchor. The antenna is its origin."""

    number: int
    body: Body
    course: Course

    @property
    def mmsi(self) -> int:
        return _FIRST_MMSI + self.number

    def position(self, time_s: float, second: int) -> _Report:
        motion = follow(self.course, [time_s], np.eye(4))
        latitude_deg, longitude_deg, _ = earth.geodetic(motion.position_m)[0].tolist()
        report = {
            "lat": latitude_deg,
            "lon": longitude_deg,
            "accuracy": True,
            "speed": round(float(motion.speed_m_s[0]) / KNOT_M_S, 1),
            "heading": round(motion.attitude_deg[0, 0]) % 360,
            "second": second,
        }
        if not self.course.speed_m_s:
            return {"type": 18, "course": 360, **report}
        to_starboard_deg_min = -60 * math.degrees(self.course.speed_m_s / self.course.radius_m)
        course_deg = round(float(motion.course_deg[0]), 1) % 360
        return {
            "type": 1,
            "status": 0,
            "course": course_deg,
            "turn": to_starboard_deg_min,
            **report,
        }

    def particulars(self) -> list[_Report]:
        low_m, high_m = self.body.corners_m.min(0).tolist(), self.body.corners_m.max(0).tolist()
        name = {"shipname": f"SIMULATED {self.number:02}"}
        hull = {
            "callsign": f"SIM{self.number:02}",
            "ship_type": PLEASURE_CRAFT,
            "to_bow": round(high_m[0]),
            "to_stern": round(-low_m[0]),
            "to_port": round(high_m[1]),
            "to_starboard": round(-low_m[1]),
        }
        if self.course.speed_m_s:
            return [{"type": 5, "draught": -low_m[2], "destination": "NOWHERE", **name, **hull}]
        return [{"type": 24, "partno": 0, **name}, {"type": 24, "partno": 1, **hull}]


def stations(scene: Scene) -> list[Station]:
    """Those under way come first."""
    vessels = [
        (body, body.motion)
        for body in scene.bodies
        if isinstance(body.motion, Course) and np.ptp(body.corners_m[:, 0]) >= SHORTEST_M
    ]
    vessels.sort(key=lambda each: not each[1].speed_m_s)
    return [Station(number, *each) for number, each in enumerate(vessels)]


class AisReceiver(Instrument):
    """The stations start one after the other, a tick apart, each with all that it has to say.

    Their later particulars are spread out, so that a late listener soon hears some.
    """

    tick_ns = 10**10 // 30

    def __init__(self, installation: Installation) -> None:
        super().__init__(installation)
        self._stations = stations(installation.scene)

    def tick(self, index: int) -> list[Sent]:
        time_ns = index * self.tick_ns
        utc = self.installation.utc(time_ns)
        fix_s = (time_ns - utc.microsecond * 1000) / 1e9  # Positions are of the last whole second.
        lines = []
        for station in self._stations:
            ticks, reports = index - station.number, []
            if ticks >= 0 and ticks % (_TURNING if station.course.speed_m_s else _SLOW) == 0:
                reports.append(station.position(fix_s, utc.second))
            if ticks == 0 or ticks % _STATIC == station.number * _STATIC // len(self._stations):
                reports += station.particulars()
            for report in reports:
                lines += pyais.encode_dict(
                    {"mmsi": station.mmsi, **report},
                    sentence_type="VDM",
                    radio_channel="AB"[index // _TURNING % 2],
                    seq_id=index % 10,
                )
        return [Sent(time_ns, f"{line}\r\n".encode()) for line in lines]
