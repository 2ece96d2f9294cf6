"""Finds the board in a sensor's data while its mount is still far off.

A few messages are searched widely. Differential evolution finds the correction that explains most
of what they show, and with it the rest need be searched only closely.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, differential_evolution
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.extrinsics.sensor import (
    BOUNDS,
    LATE,
    MOST_DEG,
    MOST_LATE_S,
    MOST_M,
    SHIFT,
    SIZE,
    TURN,
    Guess,
    Sensor,
    Sighting,
    Stamps,
)
from reeds_ros.calibration.increments import Floats
from reeds_ros.geometry.poses import inverse

LEAST_SIGHTINGS = 10

_WIDE_SIGHTINGS, _WIDE_LOOKS = 16, 60
_CLOSE_DEG, _CLOSE_M = 2.0, 0.3


@dataclass(frozen=True, eq=False)
class Survey:
    """A sensor's sightings, of the `looks` at which it should have seen the board."""

    sensor: Sensor
    correction: Floats
    looks: int
    stamps_ns: Stamps
    marks: Floats


def survey(sensor: Sensor, progress: Callable[[float], None]) -> Survey:
    guess, found = Guess(np.zeros(SIZE), MOST_DEG, MOST_M), list[Sighting]()
    chances_ns = np.random.default_rng(0).permutation(sensor.chances(guess.correction))[
        :_WIDE_LOOKS
    ]
    seen = 0
    for stamp_ns in chances_ns.tolist():
        found += (new := _posed(sensor, sensor.look(stamp_ns, guess)))
        if (seen := seen + bool(new)) == _WIDE_SIGHTINGS:
            break
    if len(found) >= LEAST_SIGHTINGS // 2:
        guess, found = Guess(_evolve(sensor, found), _CLOSE_DEG, _CLOSE_M), []
        chances_ns = sensor.chances(guess.correction)
        for done, stamp_ns in enumerate(chances_ns.tolist()):
            found += _posed(sensor, sensor.look(stamp_ns, guess))
            progress(done / len(chances_ns))
    stamps_ns = np.array([each.stamp_ns for each in found], np.int64)
    marks = np.array([each.marks for each in found])
    return Survey(sensor, guess.correction, len(chances_ns), stamps_ns, marks)


def _posed(sensor: Sensor, sightings: Iterable[Sighting]) -> list[Sighting]:
    return [each for each in sightings if sensor.is_posed(np.array([each.stamp_ns]))[0]]


def _evolve(sensor: Sensor, sightings: Sequence[Sighting]) -> Floats:
    stamps_ns = np.array([each.stamp_ns for each in sightings])
    seen_m = np.array([each.centre_m for each in sightings])
    # In the boat's frame, the board's middle is nearly a parabola in the time offset.
    before_m, now_m, after_m = (
        inverse(sensor.world_from_base(stamps_ns, side * MOST_LATE_S))[:, :3, 3]
        for side in (-1, 0, 1)
    )
    slope_m, bend_m = (after_m - before_m) / 2, (after_m + before_m) / 2 - now_m
    mount = sensor.base_from_sensor

    def costs(population: Floats) -> Floats:
        """Cauchy's, so that a wrong sighting weighs little."""
        corrections = population.T
        late = corrections[:, LATE, None, None] / MOST_LATE_S
        off_m = (
            now_m + late * (slope_m + late * bend_m) - mount[:3, 3] - corrections[:, None, SHIFT]
        )
        turns = Rotation.from_rotvec(corrections[:, TURN]).as_matrix() @ mount[:3, :3]
        misses = (sensor.as_seen(off_m @ turns) - seen_m) / sensor.rough_m
        unlikely = np.square(corrections / sensor.doubts[: len(BOUNDS)]).sum(axis=1)
        return np.asarray(np.log1p(np.square(misses).sum(axis=-1)).sum(axis=1) + unlikely)

    best = differential_evolution(
        costs,  # type: ignore[arg-type]  # the stubs know no vectorised function
        Bounds(-BOUNDS, BOUNDS),
        tol=1e-3,
        rng=0,
        polish=False,
        updating="deferred",
        vectorized=True,
    )
    return np.append(best.x, 0.0)
