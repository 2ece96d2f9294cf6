"""How good and how fast `reeds truth` is, on ten simulated voyages.

Faults are laid on the fixes after they are read: outliers, RTK float, and an outage.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from figures import Figure, report
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.fusion import fuse
from reeds_ros.calibration.navigation import Navigation, Sources, read_navigation
from reeds_ros.geometry.interpolation import poses_at
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.log import open_run
from reeds_ros.simulation import simulate

SEEDS = 10
SECONDS = 150
FLOAT_S, OUTAGE_S = (30, 50), (90, 110)
DEGREES_PER_M = np.array([1 / 111_400, 1 / 59_900, 1])  # north, east and up, at the scene

Floats = NDArray[np.float64]


def within(times_s: Floats, span_s: tuple[int, int]) -> NDArray[np.bool_]:
    return (times_s >= span_s[0]) & (times_s < span_s[1])


def troubled(navigation: Navigation, start_ns: int, seed: int) -> Navigation:
    random, fixes = np.random.default_rng(seed), navigation.fixes.copy()
    times_s = (fixes["stamp_ns"] - start_ns) / 1e9
    kept = np.exp(-np.median(np.diff(times_s)) / 20)
    # Errors that wander over 20 s, as multipath does, on top of the simulator's white noise.
    shocks = random.standard_normal((len(fixes) + 5000, 3)) * np.sqrt(1 - kept**2)
    errors_m = lfilter([1], [1, -kept], shocks, axis=0)[5000:]
    is_float = within(times_s, FLOAT_S)
    errors_m *= np.where(is_float, 0.3, 0.007)[:, None]
    fixes["deviations_m"][is_float] = 0.3
    errors_m += (random.random((len(fixes), 1)) < 0.01) * random.normal(0, 2, (len(fixes), 3))
    fixes["place"] += errors_m * DEGREES_PER_M
    attitudes_s = (navigation.attitudes["stamp_ns"] - start_ns) / 1e9
    return replace(
        navigation,
        fixes=fixes[~within(times_s, OUTAGE_S)],
        attitudes=navigation.attitudes[~within(attitudes_s, OUTAGE_S)],
    )


def voyage(seed: int, seconds: int) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        simulate(path := Path(folder, "run"), seconds=seconds, seed=seed, sensors=["gnss", "imu"])
        with open_run(path) as run:
            true, start_ns, began = run.truth().poses, run.start_ns, time.perf_counter()
            navigation = troubled(read_navigation(run, Sources()), start_ns, seed)
            (leg,) = fuse(navigation, LocalFrame(true.origin))
            taken_s = time.perf_counter() - began
    stamps_ns = leg.covariances["stamp_ns"]
    own, truth = (poses_at(each, stamps_ns) for each in (leg.path, true.trajectory))
    turns = Rotation.from_matrix(truth[:, :3, :3] @ own[:, :3, :3].transpose(0, 2, 1))
    errors = np.c_[(truth - own)[:, :3, 3], turns.as_rotvec()]
    weighted = np.linalg.solve(leg.covariances["covariance"], errors[..., None])[..., 0]
    times_s, off_m = (stamps_ns - start_ns) / 1e9, np.linalg.norm(errors[:, :3], axis=1)
    is_fixed = ~within(times_s, FLOAT_S) & ~within(times_s, OUTAGE_S)
    return {
        "position_m": np.sqrt(np.mean(off_m[is_fixed] ** 2)),
        "angle_deg": np.degrees(np.sqrt(np.mean(turns.magnitude()[is_fixed] ** 2))),
        "float_m": off_m[within(times_s, FLOAT_S)].max(),
        "outage_m": off_m[within(times_s, OUTAGE_S)].max(),
        "outside": np.mean((errors * weighted).sum(axis=1) > 16.81),  # chi-squared's 99 % in six
        "taken_s": taken_s,
    }


def measure(seed: int) -> Iterator[Figure]:
    found = defaultdict(list)
    for number in range(SEEDS):
        for key, value in voyage(seed + number, SECONDS).items():
            found[key].append(value)
    worst = {key: max(values) for key, values in found.items()}
    yield Figure("position with RTK, RMS, worst seed", 100 * worst["position_m"], "cm", at_most=2)
    yield Figure("attitude with RTK, RMS, worst seed", worst["angle_deg"], "deg", at_most=0.03)
    yield Figure("largest error in 20 s of RTK float", 100 * worst["float_m"], "cm")
    yield Figure("largest error in an outage of 20 s", 100 * worst["outage_m"], "cm", at_most=30)
    outside = 100 * np.mean(found["outside"])
    yield Figure("poses outside their stated 99 % region", outside, "%", at_most=1)
    short_s = float(np.median(found["taken_s"]))
    long_s = voyage(seed, 6 * SECONDS)["taken_s"]
    yield Figure("reading and smoothing 150 s", SECONDS / short_s, "x real time", at_least=10)
    yield Figure("time for a run six times as long", long_s / short_s, "x", at_most=6.6)


if __name__ == "__main__":
    report(__doc__, measure)
