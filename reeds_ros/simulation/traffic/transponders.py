"""What the harbour's vessels say over AIS, and what of it is wrong, late or lost."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyais

from reeds_ros.simulation import earth
from reeds_ros.simulation.instruments.instrument import Sent
from reeds_ros.simulation.kinematics import KNOT_M_S, follow
from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.traffic.harbour import AID, Harbour, Thing

# Along each axis. The bias drifts, by `_DRIFT_M` in about five minutes.
_BIAS_M, _DRIFT_M, _NOISE_M = 15.0, 3.0, 5.0
_LOST, _WILD, _UNTIMED = 0.2, 0.01, 0.1
_NO_SIZE, _WRONG_SIZE, _NO_ANTENNA = 0.1, 0.1, 0.1
_STATIC_S, _AT_REST_S, _CLASS_A_S, _CLASS_B_S = 360, 180, 10, 30
_LONGEST_CLASS_B_M = 18
# No country has the digits 200.
_FIRST_MMSI, _FIRST_AID_MMSI = 200_556_001, 992_000_001
_NO_HEADING, _NO_SECOND, _NO_COURSE = 511, 60, 360

_Report = dict[str, Any]


def sentences(harbour: Harbour, first_s: int, end_s: float) -> list[Sent]:
    """In order of arrival, which counts from `first_s`. That must be a whole minute."""
    timed: list[tuple[float, _Report]] = []
    for number, vessel in enumerate(harbour.vessels):
        if vessel.has_ais:
            timed += _Transponder(harbour.seed, number, vessel).reports(first_s, end_s)
    return [
        Sent(round((time_s - first_s) * 1e9), f"{line}\r\n".encode())
        for count, (time_s, report) in enumerate(sorted(timed, key=lambda each: each[0]))
        if time_s < end_s
        for line in pyais.encode_dict(report, sentence_type="VDM", seq_id=count % 10)
    ]


class _Transponder:
    def __init__(self, seed: int, number: int, vessel: Thing) -> None:
        assert vessel.kind
        assert isinstance(vessel.motion, Course)
        self._kind, self._course, self._key = vessel.kind, vessel.motion, [seed, 22, number]
        rng = np.random.default_rng(self._key)
        self._is_aid = vessel.kind.name == AID
        self._is_class_a = vessel.size_m[0] > _LONGEST_CLASS_B_M
        self._mmsi = number + (_FIRST_AID_MMSI if self._is_aid else _FIRST_MMSI)
        self._has_heading = rng.uniform() < (0.9 if self._is_class_a else 0.3)
        self._has_second = rng.uniform() > _UNTIMED
        self._compass_deg, self._bias_m = rng.normal(0, 2), rng.normal(0, _BIAS_M, 2)
        self._drift_rad, self._phases = rng.uniform(0, math.tau, 2), rng.uniform(size=2)
        self._antenna = np.eye(4)
        shares = np.array([rng.uniform(-0.42, 0.2), rng.uniform(-0.35, 0.35)])
        self._antenna[:2, 3] = shares * vessel.size_m[:2]
        sides_m, fault = vessel.size_m[:2], rng.uniform()
        if fault < _NO_SIZE:
            sides_m = np.zeros(2)
        elif fault < _NO_SIZE + _WRONG_SIZE:
            sides_m = sides_m * rng.uniform(0.7, 1.4, 2)
        elif fault < _NO_SIZE + _WRONG_SIZE + _NO_ANTENNA:
            shares = np.zeros(2)
        ahead_m, behind_m = np.rint(sides_m * (0.5 - shares)), np.rint(sides_m * (0.5 + shares))
        names = "to_bow", "to_port", "to_stern", "to_starboard"
        self._hull = dict(zip(names, map(int, [*ahead_m, *behind_m]), strict=True))

    def reports(self, first_s: int, end_s: float) -> Iterator[tuple[float, _Report]]:
        """Each with its time of arrival."""
        every_s = _CLASS_A_S if self._is_class_a else _CLASS_B_S
        every_s = every_s if self._course.speed_m_s else _AT_REST_S
        rng = np.random.default_rng([*self._key, 1])
        times_s = np.arange(first_s + int(self._phases[0] * every_s), end_s, every_s)
        motion = follow(self._course, times_s, self._antenna)
        rows = motion.position_m, motion.speed_m_s, motion.course_deg, motion.attitude_deg[:, 0]
        for time_s, antenna_m, speed_m_s, course_deg, heading_deg in zip(
            times_s, *rows, strict=True
        ):
            report = self._position(rng, time_s, antenna_m)
            report |= self._motion(rng, speed_m_s, course_deg, heading_deg)
            late_s = 0.3 + min(rng.exponential(2.5), 20)
            if rng.uniform() > _LOST:
                yield time_s + late_s, report
        rng = np.random.default_rng([*self._key, 2])
        for time_s in np.arange(first_s + self._phases[1] * _STATIC_S, end_s, _STATIC_S):
            if rng.uniform() > _LOST and not self._is_aid:
                kind = {"type": 5} if self._is_class_a else {"type": 24, "partno": 1}
                yield (
                    time_s,
                    {"mmsi": self._mmsi, "ship_type": self._kind.ais_type, **kind, **self._hull},
                )

    def _position(self, rng: np.random.Generator, time_s: float, antenna_m: Points) -> _Report:
        off_m = self._bias_m + _DRIFT_M * np.sin(math.tau * time_s / 600 + self._drift_rad)
        off_m += rng.normal(0, 800 if rng.uniform() < _WILD else _NOISE_M, 2)
        place_m = np.array([[*(antenna_m[:2] + off_m), 0]])
        latitude_deg, longitude_deg, _ = earth.geodetic(place_m)[0].tolist()
        second = int(time_s) % 60 if self._has_second else _NO_SECOND
        return {"mmsi": self._mmsi, "lat": latitude_deg, "lon": longitude_deg, "second": second}

    def _motion(
        self, rng: np.random.Generator, speed_m_s: float, course_deg: float, heading_deg: float
    ) -> _Report:
        if self._is_aid:
            return {"type": 21, "aid_type": 24, "name": "SIMULATED", **self._hull}
        under_way = bool(self._course.speed_m_s)
        return {
            "type": 1 if self._is_class_a else 18,
            "speed": round(abs(under_way * speed_m_s + rng.normal(0, 0.08)) / KNOT_M_S, 1),
            "course": round(course_deg + rng.normal(0, 2), 1) % 360 if under_way else _NO_COURSE,
            "heading": round(heading_deg + self._compass_deg) % 360
            if self._has_heading
            else _NO_HEADING,
        }
