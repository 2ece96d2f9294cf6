"""Reads what each ship said over AIS."""

import math
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reeds_ros.annotation.boxes import Floats
from reeds_ros.log import Run
from reeds_ros.log.messages import VESSEL
from reeds_ros.sensors.ais import UNKNOWN_SECOND, Station

# A fix that seems a little younger than its report shows a slow clock, not a minute's delay.
_EARLY_S = 3


@dataclass(eq=False)
class Heard:
    """One station. `hull_m` is from its antenna to bow, stern, port and starboard."""

    is_aid: bool = False
    is_own: bool = False
    ship_type: int = 0
    hull_m: Floats = field(default_factory=lambda: np.full(4, math.nan))
    _fixes: "array[float]" = field(default_factory=lambda: array("d"))

    @property
    def fixes(self) -> Floats:
        """Rows of time in s, latitude, longitude, speed, course and heading, one to a second.

        The last column is 1 where the time is only that of arrival.
        """
        rows = np.array(self._fixes).reshape(-1, 7)
        return rows[np.unique(np.rint(rows[:, 0]), return_index=True)[1]]

    def add(self, stamp_ns: int, report: Any) -> None:  # noqa: ANN401
        self.is_aid |= report.station == Station.AID_TO_NAVIGATION
        self.is_own |= report.own_ship
        self.ship_type = int(report.ship_type) or self.ship_type
        hull_m = [report.to_bow_m, report.to_stern_m, report.to_port_m, report.to_starboard_m]
        self.hull_m = np.where(np.isfinite(hull_m), hull_m, self.hull_m)
        if abs(report.latitude_deg) <= 90 and abs(report.longitude_deg) <= 180:
            time_s = stamp_ns / 1e9
            if report.fix_second < UNKNOWN_SECOND:
                time_s -= (time_s - report.fix_second + _EARLY_S) % 60 - _EARLY_S
            motion = report.speed_m_s, report.course_enu_rad, report.heading_enu_rad
            place = report.latitude_deg, report.longitude_deg
            self._fixes.extend([time_s, *place, *motion, report.fix_second >= UNKNOWN_SECOND])


def ais_topics(run: Run) -> list[str]:
    return [each.topic for each in run.streams.values() if each.type == VESSEL and each.messages]


def read_reports(run: Run, dropped: Counter[str]) -> list[Heard]:
    """In the order in which they were first heard, by any receiver."""
    stations, topics = defaultdict[str, Heard](Heard), ais_topics(run)
    for message in run.messages(topics) if topics else ():
        report = run.deserialize(message)
        if report.station in (Station.BASE, Station.AIRCRAFT):
            dropped["AIS reports of base stations and aircraft"] += 1
        elif any((each.key, each.value) == ("virtual", "true") for each in report.extras):
            dropped["AIS reports of virtual aids to navigation"] += 1
        else:
            offset_ns = run.calibration.time_offsets_ns.get(message.topic, 0)
            stations[report.pseudonym].add(message.stamp_ns + offset_ns, report)
    return list(stations.values())
