"""Where a ship was at each second, by its AIS reports alone."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from reeds_ros.annotation.automatic.outlines import Flags, Places, places_of
from reeds_ros.annotation.automatic.reports import Heard
from reeds_ros.annotation.automatic.smoothing import settle, spread
from reeds_ros.annotation.boxes import Floats
from reeds_ros.geometry.local_frame import LocalFrame

# Along each axis: what all of a ship's positions are off by, and what each adds to that.
BIAS_M, NOISE_M = 18.0, 6.0
UNDER_WAY_M_S = 0.5

# How long a report speaks for its ship: two of the longest usual intervals, and a little more.
_HOLDS_UNDER_WAY_S, _HOLDS_AT_REST_S = 70, 400
_WILD_M, _FASTEST_M_S, _FURTHEST_M = 60.0, 40.0, 200_000.0
_LATE_S = 4.0  # how old a position without its second may be
_AT_REST_M2_S = 0.002
_AGILE_M = 15.0  # A longer ship turns more slowly.


@dataclass(frozen=True, eq=False)
class Ship:
    """The arrays have an entry for each second from `first_s`.

    `sides_m` is length and beam, NaN if not reported. `steered` says where `yaws_rad` is a heading
    or a course, rather than a guess. `steps_m2` is how fast the path's error wanders, and
    `variances_m2` what it is along each axis, beside the bias.
    """

    heard: Heard
    first_s: int
    present: Flags
    centres_m: Places
    yaws_rad: Floats
    steered: Flags
    has_heading: bool
    sides_m: Floats
    steps_m2: Floats
    variances_m2: Floats

    def index(self, second: int) -> int | None:
        index = second - self.first_s
        return index if 0 <= index < len(self.present) and self.present[index] else None


def reckon(heard: Heard, frame: LocalFrame, span: range, dropped: Counter[str]) -> Ship | None:
    """None if no report places it within the span."""
    fixes = heard.fixes
    fixes = fixes[np.abs(fixes[:, 0] - np.clip(fixes[:, 0], span.start, span.stop)) < 3600]
    if not len(fixes):
        return None
    placed_m = frame.positions_m(np.insert(fixes[:, 1:3], 2, frame.origin[2], axis=1))
    sound = _sound(fixes, places_of(placed_m)) & (np.linalg.norm(placed_m, axis=1) < _FURTHEST_M)
    dropped["AIS positions far from the ship's others"] += int((~sound).sum())
    fixes, placed_m = fixes[sound], placed_m[sound]
    if not len(fixes):
        return None
    times_s, antennas_m = fixes[:, 0], places_of(placed_m)
    seconds = np.arange(int(times_s[0]) - _HOLDS_AT_REST_S, int(times_s[-1]) + _HOLDS_AT_REST_S)
    at, now_s = np.rint(times_s - seconds[0]).astype(np.intp), seconds.astype(np.float64)

    speeds_m_s, courses_rad = _motion(fixes, antennas_m, now_s)
    velocities_m_s = speeds_m_s * np.exp(1j * courses_rad)
    path_m = np.append(0, np.cumsum((velocities_m_s[1:] + velocities_m_s[:-1]) / 2))
    silent_s = spread(at, np.zeros(len(at)), np.ones(len(seconds) - 1))
    # A course that nobody reported may have changed, and the more the longer ago that was.
    agility = np.fmin(1, _AGILE_M / heard.hull_m[:2].sum())
    veering = (0.003 + 0.003 * agility * silent_s**2).clip(max=2)
    steps_m2 = (_AT_REST_M2_S + speeds_m_s**2 * veering)[1:]
    late_m = _LATE_S * fixes[:, 6] * speeds_m_s[at]
    offsets_m = antennas_m - path_m[at] - (times_s - now_s[at]) * velocities_m_s[at]
    noise_m2 = NOISE_M**2 + np.outer(late_m**2, (1, 0))
    errors_m, noise_m2 = settle(at, offsets_m, noise_m2, courses_rad[at], steps_m2)
    path_m = path_m + errors_m

    under_way = speeds_m_s > 0
    present = silent_s <= np.where(under_way, _HOLDS_UNDER_WAY_S, _HOLDS_AT_REST_S)
    within = np.flatnonzero(present & (seconds >= span.start) & (seconds < span.stop))
    if not len(within):
        return None
    has_heading = bool(np.isfinite(fixes[:, 5]).mean() > 0.5)
    yaws_rad = _angles_rad(now_s, times_s, fixes[:, 5]) if has_heading else courses_rad
    steered = under_way | has_heading
    bow_m, stern_m, port_m, starboard_m = heard.hull_m
    arm_m = complex(*np.nan_to_num([bow_m - stern_m, port_m - starboard_m])) / 2
    variances_m2 = spread(at, noise_m2.mean(1), steps_m2) + ~steered * abs(arm_m) ** 2 / 2
    kept = slice(within[0], within[-1] + 1)
    return Ship(
        heard,
        int(seconds[kept][0]),
        present[kept],
        (path_m + steered * arm_m * np.exp(1j * yaws_rad))[kept],
        yaws_rad[kept],
        steered[kept],
        has_heading,
        np.array([bow_m + stern_m, port_m + starboard_m]),
        steps_m2[within[0] : within[-1]],
        variances_m2[kept],
    )


def _sound(fixes: Floats, antennas_m: Places) -> Flags:
    """Those that one of the two reports before or after agrees with. All, if none do."""
    times_s, speeds_m_s = fixes[:, 0], fixes[:, 3]
    velocities_m_s = np.nan_to_num(speeds_m_s * np.exp(1j * fixes[:, 4]))
    sound = np.zeros(len(fixes), np.bool_)
    for step in (1, 2):
        early, late = slice(None, -step), slice(step, None)
        apart_s = times_s[late] - times_s[early]
        sailed_m = apart_s * (velocities_m_s[early] + velocities_m_s[late]) / 2
        pace_m_s = np.nan_to_num(np.fmax(speeds_m_s[early], speeds_m_s[late]), nan=_FASTEST_M_S)
        off_m = np.abs(antennas_m[late] - antennas_m[early] - sailed_m)
        agree = off_m < _WILD_M + 0.5 * apart_s * pace_m_s
        sound[early] |= agree
        sound[late] |= agree
    return sound if sound.any() else ~sound


def _motion(fixes: Floats, antennas_m: Places, now_s: Floats) -> tuple[Floats, Floats]:
    """Speeds, which are 0 at rest, and courses. Where none is reported, the positions give them."""
    times_s, speeds_m_s, courses_rad = fixes[:, 0], fixes[:, 3], fixes[:, 4]
    if len(fixes) > 1:
        moved_m_s = np.gradient(antennas_m, times_s)
        unknown = np.isnan(speeds_m_s) | (np.isnan(courses_rad) & (speeds_m_s >= UNDER_WAY_M_S))
        speeds_m_s = np.where(unknown, np.abs(moved_m_s), speeds_m_s)
        courses_rad = np.where(unknown, np.angle(moved_m_s), courses_rad)
    moving = (speeds_m_s >= UNDER_WAY_M_S) & np.isfinite(courses_rad)
    return (
        np.interp(now_s, times_s, np.where(moving, speeds_m_s, 0)),
        _angles_rad(now_s, times_s, np.where(moving, courses_rad, np.nan)),
    )


def _angles_rad(now_s: Floats, times_s: Floats, angles_rad: Floats) -> Floats:
    if not (known := np.isfinite(angles_rad)).any():
        return np.zeros(len(now_s))
    return np.asarray(np.interp(now_s, times_s[known], np.unwrap(angles_rad[known])))
