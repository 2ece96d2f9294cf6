"""A receiver on the lidar: its place from its fixes, its turn from its attitudes, and its clock."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.imu_fit import (
    LAG_SPREAD_S,
    PLACE_SPREAD_M,
    TURN_SPREAD_RAD,
    Found,
)
from reeds_ros.calibration.antennas.motion import Motion, Placement, Track
from reeds_ros.calibration.antennas.series_fit import Noise, fit_series
from reeds_ros.calibration.increments import Floats
from reeds_ros.geometry.trajectory import nearest

LEAST_EPOCHS = 20

_WANDER_S, _FLUTTER_S = 30.0, 4.0
_LEAST_WANDER = 0.5  # of the stated deviation: a few minutes say too little of it
_OUTLIER_MEDIANS = 7.5
_MOST_DEVIATION_RAD = np.radians(5)


@dataclass(frozen=True, eq=False)
class Readings:
    """Positions east, north and up in metres, or roll, pitch and yaw in radians; (N, 3)."""

    times_s: Floats
    values: Floats
    deviations: Floats

    def only(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(self.times_s[rows], self.values[rows], self.deviations[rows])


class _Epochs:
    """Readings, averaged about each sweep: between sweeps, the lidar has no more to tell."""

    def __init__(self, readings: Readings, track: Track, lag_s: float) -> None:
        sweeps_ns, own_ns = (
            (each * 1e9).astype(np.int64) for each in (track.times_s, readings.times_s - lag_s)
        )
        self.readings = readings
        self.sweeps, self._epochs = np.unique(
            nearest(sweeps_ns, own_ns, 2**62), return_inverse=True
        )
        self._counts = np.bincount(self._epochs)
        self._times_s = track.times_s[self.sweeps]

    def means(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._epochs, values) / self._counts)

    def noises(self, axis: int, lidar_variances: Floats) -> list[Noise]:
        stated = np.sqrt(self.means(self.readings.deviations[:, axis] ** 2))
        apart_s, both = np.abs(self._times_s - self._times_s[:, None]), np.outer(stated, stated)
        return [
            Noise(np.diag(lidar_variances[self.sweeps])),
            Noise(np.diag(stated**2 / self._counts), 0.01),
            Noise(both * np.exp(-apart_s / _FLUTTER_S), 0.01),
            Noise(both * np.exp(-apart_s / _WANDER_S), _LEAST_WANDER**2),
        ]


def usable(readings: Readings, track: Track, lag_s: float) -> Readings:
    """Those within the track, and of the best kind of solution that it has for long."""
    times_s = readings.times_s - lag_s
    inside = readings.only((times_s > track.times_s[0]) & (times_s < track.times_s[-1]))
    if not len(inside.times_s):
        return inside
    good = np.quantile(inside.deviations, 0.3, axis=0)
    return inside.only(np.asarray((inside.deviations <= 3 * good).all(axis=1)))


def measured_axes(attitudes: Readings) -> list[int]:
    """Of roll, pitch and yaw. With two antennas, a receiver has no roll."""
    if len(attitudes.times_s) < LEAST_EPOCHS:
        return []
    return [axis for axis in range(3) if attitudes.deviations[:, axis].max() < _MOST_DEVIATION_RAD]


def fit_receiver(
    track: Track, motion: Motion, fixes: Readings, attitudes: Readings, guess: Placement
) -> Found:
    """Of `usable` readings. The receiver turns only about the `measured_axes`."""
    model = _Model(track, motion, fixes, guess, measured_axes(attitudes))
    read = len(fixes.times_s) + len(attitudes.times_s)
    values = model.fit(fixes, attitudes)[1]
    fixes = fixes.only(_is_sound(model.fixes_off_m(values, fixes)))
    if model.axes:
        attitudes = attitudes.only(_is_sound(model.attitudes_off_rad(values, attitudes)))
    found = model.fit(fixes, attitudes)[0]
    outliers = read - len(fixes.times_s) - len(attitudes.times_s)
    return replace(found, residuals=found.residuals | {"outliers": outliers})


def _is_sound(off: Floats) -> NDArray[np.bool_]:
    sizes = np.abs(off - np.median(off, axis=0))
    return np.asarray((sizes <= _OUTLIER_MEDIANS * np.median(sizes, axis=0)).all(axis=1))


class _Model:
    """Its values are the place, turn and lag of the receiver, and the map's turn and origin."""

    def __init__(
        self, track: Track, motion: Motion, fixes: Readings, guess: Placement, axes: list[int]
    ) -> None:
        self._track, self._guess, self.axes = track, guess, axes
        # Of all the values, only the lag changes these, and they are most of the work.
        self._poses = lru_cache(4)(lambda readings, lag_s: motion.at(readings.times_s - lag_s))
        turns, positions_m = motion.at(fixes.times_s - guess.lag_s)
        in_map_m = positions_m + turns.apply(guess.place_m)
        own, told = (
            (each[:, :2] - np.median(each[:, :2], axis=0)) @ (1, 1j)
            for each in (in_map_m, fixes.values)
        )
        bearings = np.exp(1j * np.angle(told))  # so that a wild fix weighs no more than another
        self._heading = Rotation.from_rotvec([0, 0, np.angle(np.vdot(own, bearings))])
        origin_m = np.median(fixes.values - self._heading.apply(in_map_m), axis=0)
        self._first = np.r_[guess.place_m, np.zeros(3), guess.lag_s, np.zeros(3), origin_m]

    def fit(self, fixes: Readings, attitudes: Readings) -> tuple[Found, Floats]:
        places, angles = (
            _Epochs(each, self._track, self._guess.lag_s) for each in (fixes, attitudes)
        )

        def residuals(values: Floats) -> list[Floats]:
            series = list(self.fixes_off_m(values, fixes).T)
            turned = list(self.attitudes_off_rad(values, attitudes).T) if self.axes else []
            return [*map(places.means, series), *map(angles.means, turned)]

        variances = self._track.variances.T
        noises = [places.noises(axis, variances[axis]) for axis in range(3)]
        noises += [angles.noises(axis, variances[3 + axis]) for axis in self.axes]
        spreads = [PLACE_SPREAD_M, TURN_SPREAD_RAD, LAG_SPREAD_S, TURN_SPREAD_RAD, 100.0]
        fit = fit_series(residuals, self._first, np.repeat(spreads, [3, 3, 1, 3, 3]), noises)
        residual: dict[str, int | float] = {"fix_rms_m": fit.rms(slice(3))}
        if self.axes:
            residual["attitude_rms_deg"] = float(np.degrees(fit.rms(slice(3, None))))
        to_lidar = np.eye(7)
        to_lidar[3:6, 3:6] = self._guess.turn.as_matrix() * np.isin(range(3), self.axes)
        placement = Placement(self._turn(fit.values), fit.values[:3], float(fit.values[6]))
        return Found(
            placement, to_lidar @ fit.covariance[:7, :7] @ to_lidar.T, residual
        ), fit.values

    def fixes_off_m(self, values: Floats, fixes: Readings) -> Floats:
        turns, positions_m = self._poses(fixes, values[6])
        places_m = self._world_from_map(values).apply(positions_m + turns.apply(values[:3]))
        return np.asarray(places_m + values[10:] - fixes.values)

    def attitudes_off_rad(self, values: Floats, attitudes: Readings) -> Floats:
        lidar = self._world_from_map(values) * self._poses(attitudes, values[6])[0]
        off_rad = (lidar * self._turn(values)).as_euler("xyz") - attitudes.values
        return np.asarray((off_rad[:, self.axes] + np.pi) % (2 * np.pi) - np.pi)

    def _turn(self, values: Floats) -> Rotation:
        return self._guess.turn * Rotation.from_rotvec(values[3:6] * np.isin(range(3), self.axes))

    def _world_from_map(self, values: Floats) -> Rotation:
        return Rotation.from_rotvec(values[7:10]) * self._heading
