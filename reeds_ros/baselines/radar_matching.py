"""Odometry in the plane, by matching a radar's turns to each other.

A boat goes tens of metres and turns by tens of degrees while the antenna goes round, so a turn has
no one pose. The path is a row of knots, and each echo is placed by the pose at its own time. Places
are complex numbers, x + iy.
"""

import math
from collections import deque
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

THRESHOLD = 8
MAX_RANGE_M = 150.0

_Floats = NDArray[np.float64]
_Places = NDArray[np.complex128]
_KNOT_S = 0.3
_TURNS = 4
_GROWING_KNOTS = 6
_MAX_SPAN_S = 30.0
_MIN_RANGE_M = 10.0
_CELL_M = 2.0
_MIN_ECHOES = 50
_NEIGHBOURS = 5
_NOISE_M = 3.0
# How much x, y and yaw are expected to depart from a parabola over four knots.
_JERKS = np.array([0.03, 0.03, 0.002])
_SPEEDS_M_S = np.arange(-2.0, 15.0, 2.0)
_RATES_RAD_S = np.radians(np.arange(-15.0, 15.1, 1.5))
_RATE_CHANGES_RAD_S2 = np.radians(np.arange(-4.5, 4.6, 1.5))
_STARTS = 5
_OVERLAP_M = 2.0
_LOST = 1.15


@dataclass(frozen=True, eq=False)
class Echoes:
    """In order of time, each in the radar's frame at that time."""

    places_m: _Places
    times_s: _Floats

    def __getitem__(self, which: slice | NDArray[np.bool_]) -> "Echoes":
        return Echoes(self.places_m[which], self.times_s[which])


def leading_edges(
    strengths: NDArray[np.uint8],
    azimuth_rad: _Floats,
    times_s: _Floats,
    range_m: _Floats,
    threshold: int = THRESHOLD,
    max_range_m: float = MAX_RANGE_M,
) -> Echoes:
    """Where the spokes (spokes, samples) enter something solid, one in each cell."""
    is_solid = strengths >= threshold
    spokes, samples = np.nonzero(is_solid[:, 1:] & ~is_solid[:, :-1])
    ranges_m = (samples + 1) * range_m[spokes] / max(strengths.shape[1], 1)
    echoes = Echoes(ranges_m * np.exp(1j * azimuth_rad[spokes]), times_s[spokes])
    echoes = echoes[(ranges_m > _MIN_RANGE_M) & (ranges_m < max_range_m)]
    firsts = np.sort(np.unique(np.round(echoes.places_m / _CELL_M), return_index=True)[1])
    return Echoes(echoes.places_m[firsts], echoes.times_s[firsts])


class RadarMatcher:
    """The world is the radar at the first turn's stamp. The radar's x should point about ahead."""

    def __init__(self) -> None:
        self._turns: list[tuple[int, Echoes]] = []
        self._origin_ns = 0
        self._knots = np.zeros((1, 3))  # x, y and yaw, from `_origin_ns` on
        self._fixed = 1
        self._misfits_m: deque[float] = deque(maxlen=9)

    def add(self, stamp_ns: int, echoes: Echoes) -> list[tuple[int, _Floats]]:
        """world_from_radar (4, 4) at the last few turns' stamps. Times count from `stamp_ns`."""
        if not self._turns or not 0 < stamp_ns - self._origin_ns < _MAX_SPAN_S * 1e9:
            self._turns, self._origin_ns, self._fixed = [], stamp_ns, 1
            self._knots = self._knots[-1:]
        start_s = (stamp_ns - self._origin_ns) / 1e9
        self._turns.append((stamp_ns, Echoes(echoes.places_m, echoes.times_s + start_s)))
        usable = [each for _, each in self._turns if len(each.times_s) >= _MIN_ECHOES]
        if len(usable) > 1 and usable[-1] is self._turns[-1][1]:
            if len(self._knots) == 1:
                self._knots = _first_path(usable[-2:], self._knots[0])
            else:
                self._extend(usable)
                self._check_track(usable[-2:])
        stamps_ns = [each for each, _ in self._turns]
        poses = _poses(self._knots, np.subtract(stamps_ns, self._origin_ns) / 1e9)
        if len(self._turns) == _TURNS:
            self._forget_oldest()
        return list(zip(stamps_ns, map(_matrix, poses), strict=True))

    def _extend(self, turns: list[Echoes]) -> None:
        """A knot at a time, since the motion cannot be foreseen for a whole turn."""
        *older, newest = turns
        while (known_s := (len(self._knots) - 1) * _KNOT_S) < newest.times_s[-1]:
            self._knots = np.vstack([self._knots, 2 * self._knots[-1] - self._knots[-2]])
            if len((part := newest[newest.times_s <= known_s + _KNOT_S]).times_s):
                fixed = max(len(self._knots) - _GROWING_KNOTS, 1)
                self._knots = _fit(self._knots, fixed, [older[-1], part], (3, 1.5))
        self._knots = _fit(self._knots, self._fixed, turns, (2, 1, 1))

    def _check_track(self, pair: list[Echoes]) -> None:
        """ICP does not find its way back, so a worse overlap than usual starts a new search."""
        misfit_m = _misfit(self._knots, pair, _OVERLAP_M)
        if self._misfits_m and misfit_m > _LOST * np.median(self._misfits_m):
            first = min(int(pair[0].times_s[0] / _KNOT_S), len(self._knots) - 1)
            shifted = [Echoes(each.places_m, each.times_s - first * _KNOT_S) for each in pair]
            knots = np.vstack([self._knots[:first], _first_path(shifted, self._knots[first])])
            if (found_m := _misfit(knots, pair, _OVERLAP_M)) < misfit_m:
                self._knots, misfit_m = knots, found_m
        self._misfits_m.append(misfit_m)

    def _forget_oldest(self) -> None:
        self._turns.pop(0)
        steps = int((self._turns[0][0] - self._origin_ns) / 1e9 / _KNOT_S)
        self._origin_ns += round(steps * _KNOT_S * 1e9)
        self._knots = self._knots[min(steps, len(self._knots) - 1) :]
        # The oldest turn that is left ties the rest to the poses that were given before.
        next_s = (self._turns[1][0] - self._origin_ns) / 1e9
        self._fixed = min(round(next_s / _KNOT_S), len(self._knots))
        self._turns = [
            (stamp_ns, Echoes(each.places_m, each.times_s - steps * _KNOT_S))
            for stamp_ns, each in self._turns
        ]


def _first_path(turns: list[Echoes], start: _Floats) -> _Floats:
    """Tries many steady motions ahead, and refines the few under which the turns overlap best."""
    times_s = np.arange(max(math.ceil(turns[-1].times_s[-1] / _KNOT_S), 1) + 1) * _KNOT_S
    middle_s, paths = times_s[-1] / 2, []
    for speed, rate, change in product(_SPEEDS_M_S, _RATES_RAD_S, _RATE_CHANGES_RAD_S2):
        yaws_rad = start[2] + (rate + change * (times_s / 2 - middle_s)) * times_s
        steps_m = speed * _KNOT_S * np.exp(0.5j * (yaws_rad[1:] + yaws_rad[:-1]))
        places_m = complex(*start[:2]) + np.append(0, np.cumsum(steps_m))
        paths.append(np.column_stack([places_m.real, places_m.imag, yaws_rad]))
    few = [
        turns[0][:: 1 + len(turns[0].times_s) // 600],
        turns[1][:: 1 + len(turns[1].times_s) // 200],
    ]
    paths.sort(key=lambda path: _misfit(path, few, 6.0))
    refined = (_fit(path, 1, turns, (8, 6, 4, 4, 3, 2, 2, 1, 1)) for path in paths[:_STARTS])
    return min(refined, key=lambda path: _misfit(path, turns, _OVERLAP_M))


def _misfit(knots: _Floats, turns: list[Echoes], tolerance_m: float) -> float:
    first, second = (_xy(_placed(knots, each)) for each in turns)
    gaps_m, _ = KDTree(first).query(second, distance_upper_bound=tolerance_m)
    return float(np.minimum(gaps_m, tolerance_m).mean())


def _fit(
    knots: _Floats, fixed: int, turns: list[Echoes], tolerances_m: tuple[float, ...]
) -> _Floats:
    """A round of ICP for each tolerance, between every two turns. Both sides move."""
    smooth = np.kron(np.diff(np.eye(len(knots)), 3, axis=0), np.diag(1 / _JERKS))
    for tolerance_m in tolerances_m:
        normal, pull = smooth.T @ smooth, -smooth.T @ (smooth @ knots.ravel())
        for number, earlier in enumerate(turns):
            for later in turns[number + 1 :]:
                slopes, errors = _matches(knots, earlier, later, tolerance_m)
                normal, pull = normal + slopes.T @ slopes, pull - slopes.T @ errors
        free = np.s_[3 * fixed :]
        step = np.linalg.solve(normal[free, free] + 1e-3 * np.eye(len(pull[free])), pull[free])
        knots = knots + np.append(np.zeros(3 * fixed), step).reshape(-1, 3)
    return knots


def _matches(
    knots: _Floats, earlier: Echoes, later: Echoes, tolerance_m: float
) -> tuple[_Floats, _Floats]:
    """Each later echo's weighted distance from the line through its neighbours, and its slopes."""
    targets_m, places_m = _placed(knots, earlier), _placed(knots, later)
    gaps_m, near = KDTree(_xy(targets_m)).query(_xy(places_m), _NEIGHBOURS)
    gaps_m, near = np.asarray(gaps_m)[:, 0], np.asarray(near)
    offsets_m = targets_m[near] - targets_m[near].mean(1, keepdims=True)
    # Squaring doubles the angles, so that the two ends of a line agree.
    across = 1j * np.exp(0.5j * np.angle((offsets_m**2).sum(1)))
    weights = 1 / (_NOISE_M * (1 + (gaps_m / (_CELL_M / 2 + tolerance_m)) ** 2))
    errors_m = (np.conj(across) * (places_m - targets_m[near[:, 0]])).real
    weights /= np.sqrt(1 + (errors_m / tolerance_m) ** 2)
    slopes = _slopes(knots, later.times_s, places_m, across)
    slopes -= _slopes(knots, earlier.times_s[near[:, 0]], targets_m[near[:, 0]], across)
    return slopes * weights[:, np.newaxis], errors_m * weights


def _slopes(knots: _Floats, times_s: _Floats, places_m: _Places, along: _Places) -> _Floats:
    """(N, 3 * knots): how far each place moves along its direction with each knot."""
    x_m, y_m, _ = _poses(knots, times_s).T
    by_yaw = (np.conj(along) * 1j * (places_m - x_m - 1j * y_m)).real
    shares = np.maximum(1 - np.abs(times_s[:, np.newaxis] / _KNOT_S - np.arange(len(knots))), 0)
    by_pose = np.column_stack([along.real, along.imag, by_yaw])
    return np.asarray(shares[..., np.newaxis] * by_pose[:, np.newaxis]).reshape(len(times_s), -1)


def _poses(knots: _Floats, times_s: _Floats) -> _Floats:
    steps = np.arange(len(knots))
    return np.column_stack([np.interp(times_s / _KNOT_S, steps, each) for each in knots.T])


def _placed(knots: _Floats, echoes: Echoes) -> _Places:
    x_m, y_m, yaws_rad = _poses(knots, echoes.times_s).T
    return np.asarray(x_m + 1j * y_m + np.exp(1j * yaws_rad) * echoes.places_m)


def _xy(places_m: _Places) -> _Floats:
    return np.column_stack([places_m.real, places_m.imag])


def _matrix(pose: _Floats) -> _Floats:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    return np.array([[cos, -sin, 0, pose[0]], [sin, cos, 0, pose[1]], [0, 0, 1, 0], [0, 0, 0, 1]])
