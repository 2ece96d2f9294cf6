"""Cuts a run into legs that the IMU carries through, and lays the measurements on their knots."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.increments import Floats, Increments, integrate
from reeds_ros.calibration.navigation import Navigation, Rows
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.geometry.trajectory import nearest

# A receiver's errors last for seconds, so more fixes than this would add nothing but confidence.
KNOT_NS = 100_000_000
MAX_IMU_GAP_NS = 10**9
LEAST_FIXES = 10

_ATTITUDE_REACH_NS = 60_000_000
_OUTAGE_S = 1.5
_WITNESSES = 6
_JERK_M_S3 = 3.0


@dataclass(frozen=True, eq=False)
class Leg:
    """A row for each knot, in the world's axes. A measurement that a knot lacks is NaN.

    The first and the last knot have a fix. Angles are the receiver's roll, pitch and yaw.
    """

    stamps_ns: NDArray[np.int64]
    increments: Increments
    positions_m: Floats
    deviations_m: Floats
    angles_rad: Floats
    deviations_rad: Floats
    gravity_m_s2: Floats
    earth_rad_s: Floats
    imu_from_gnss: Floats
    outliers: int  # fixes that are already left out

    def __len__(self) -> int:
        return len(self.stamps_ns)


def legs(navigation: Navigation, frame: LocalFrame) -> Iterator[Leg]:
    samples, fixes = navigation.samples, navigation.fixes
    breaks = np.flatnonzero(np.diff(samples["stamp_ns"]) > MAX_IMU_GAP_NS) + 1
    fixes_ns = fixes["stamp_ns"].copy()
    for own in np.split(samples, breaks):
        inside = fixes[slice(*np.searchsorted(fixes_ns, own["stamp_ns"][[0, -1]]))]
        if len(inside := _thinned(inside)) >= LEAST_FIXES:
            is_sound = _sound_starts(inside, frame.positions_m(inside["place"]))
            yield _leg(navigation, frame, own, inside[is_sound], int((~is_sound).sum()))


def _sound_starts(fixes: Rows, positions_m: Floats) -> NDArray[np.bool_]:
    """False for the fixes before the first few that lie on a parabola.

    At the start and after an outage, the filter would believe any fix.
    """
    is_sound = np.ones(len(fixes), np.bool_)
    times_s = (fixes["stamp_ns"] - fixes["stamp_ns"][0]) / 1e9

    def is_smooth(rows: slice) -> bool:
        after_s = times_s[rows] - times_s[rows.start]
        powers, own_m = np.vander(after_s, 3), positions_m[rows]
        off_m = own_m - powers @ np.linalg.lstsq(powers, own_m, rcond=None)[0]
        slack_m = 3 * fixes["deviations_m"][rows] + _JERK_M_S3 * after_s[-1] ** 3 / 20
        return bool((np.abs(off_m) < slack_m).all())

    for first in np.flatnonzero(np.diff(times_s, prepend=-np.inf) > _OUTAGE_S).tolist():
        starts = range(first, min(first + 4 * _WITNESSES, len(fixes) - _WITNESSES + 1))
        sound = next((at for at in starts if is_smooth(slice(at, at + _WITNESSES))), first)
        is_sound[first:sound] = False
    return is_sound


def _thinned(fixes: Rows) -> Rows:
    kept, due_ns = [], -1
    for index, stamp_ns in enumerate(fixes["stamp_ns"].tolist()):
        if stamp_ns >= due_ns:
            kept.append(index)
            due_ns = stamp_ns + KNOT_NS * 9 // 10
    return fixes[kept]


def _knots_ns(fixes_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    knots_ns = []
    for start_ns, end_ns in pairwise(fixes_ns.tolist()):
        count = round((end_ns - start_ns) / KNOT_NS)
        knots_ns += [start_ns + (end_ns - start_ns) * n // count for n in range(count)]
    return np.array([*knots_ns, fixes_ns[-1]], np.int64)


def _leg(
    navigation: Navigation, frame: LocalFrame, samples: Rows, fixes: Rows, outliers: int
) -> Leg:
    stamps_ns = _knots_ns(fixes["stamp_ns"])
    times_s, knots_s = ((ns - stamps_ns[0]) / 1e9 for ns in (samples["stamp_ns"], stamps_ns))
    positions_m, deviations_m, angles_rad, deviations_rad = np.full((4, len(knots_s), 3), np.nan)
    fixed = np.searchsorted(stamps_ns, fixes["stamp_ns"])
    positions_m[fixed], deviations_m[fixed] = (
        frame.positions_m(fixes["place"]),
        fixes["deviations_m"],
    )
    places = fixes["place"][nearest(fixes["stamp_ns"], stamps_ns, 2**62)]

    found = nearest(navigation.attitudes["stamp_ns"], stamps_ns, _ATTITUDE_REACH_NS)
    found[1:][np.diff(found) == 0] = -1
    if len(knots := np.flatnonzero(found >= 0)):
        attitudes = navigation.attitudes[found[knots]]
        # The gyro carries each attitude from its own time to its knot's.
        gyro = samples["gyro_rad_s"][
            np.searchsorted(times_s, knots_s[knots]).clip(max=len(times_s) - 1)
        ]
        early_s = (stamps_ns[knots] - attitudes["stamp_ns"])[:, None] / 1e9
        since = Rotation.from_rotvec(gyro @ navigation.imu_from_gnss[:3, :3] * early_s)
        turns = frame.from_level(places[knots]) * Rotation.from_quat(attitudes["xyzw"]) * since
        angles_rad[knots] = turns.as_euler("xyz")
        deviations_rad[knots] = attitudes["deviations_rad"]
    return Leg(
        stamps_ns,
        integrate(times_s, samples["gyro_rad_s"], samples["force_m_s2"], knots_s),
        *(positions_m, deviations_m, angles_rad, deviations_rad),
        frame.gravity_m_s2(places),
        frame.rotation_rad_s,
        navigation.imu_from_gnss,
        outliers,
    )
