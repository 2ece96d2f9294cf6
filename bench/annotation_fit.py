"""The one-click fit on two real sweeps of Argoverse 2, against the boxes of its annotators."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from figures import Figure, report
from numpy.typing import NDArray
from pyarrow import feather

from reeds_ros.annotation.automatic.fitting import fit_box

DATA = Path(__file__).resolve().parents[2] / "shared/data/evaluation/lidar_av2"
LIDAR_M = np.array([1.35, 0, 1.64])
LEAST_POINTS, TRIES = 20, 5
# What a new box of the class has. Other classes are tried with a sloppy box only.
USUAL_M = {
    "REGULAR_VEHICLE": (4.5, 1.8, 1.5),
    "PEDESTRIAN": (0.6, 0.6, 1.8),
    "BICYCLE": (1.8, 0.6, 1.8),
    "MOTORCYCLE": (1.8, 0.6, 1.8),
    "BOX_TRUCK": (10, 2.5, 3.5),
}

Floats = NDArray[np.float64]
Placed = tuple[Sequence[float], Sequence[float], float]


def overlap(one: Placed, other: Placed) -> float:
    """The IoU, seen from above, of two boxes given by centre, size and yaw."""
    x_m, y_m = one[0][:2]
    rectangles = [
        ((centre[0] - x_m, centre[1] - y_m), (size[0], size[1]), math.degrees(yaw))
        for centre, size, yaw in (one, other)
    ]
    common = cv2.intersectConvexConvex(*map(cv2.boxPoints, rectangles))[0]
    return common / (math.prod(one[1][:2]) + math.prod(other[1][:2]) - common)


def _objects() -> Iterator[tuple[Floats, str, Placed, Floats]]:
    """Each with its whole sweep, its class, its box and its own points."""
    rows = feather.read_table(DATA / "annotations.feather").to_pylist()
    for path in sorted(DATA.glob("3*.feather")):
        table = feather.read_table(path)
        cloud_m = np.column_stack([table[axis].to_numpy() for axis in "xyz"]).astype(np.float64)
        for row in (each for each in rows if each["timestamp_ns"] == int(path.stem)):
            centre_m = np.array([row["tx_m"], row["ty_m"], row["tz_m"]])
            size_m = np.array([row["length_m"], row["width_m"], row["height_m"]])
            yaw_rad = 2 * math.atan2(row["qz"], row["qw"])
            flat_m = (cloud_m - centre_m) @ (1, 1j, 0) * np.exp(-1j * yaw_rad)
            own_m = np.column_stack([flat_m.real, flat_m.imag, cloud_m[:, 2] - centre_m[2]])
            if (inside := (np.abs(own_m) <= size_m / 2).all(1)).sum() >= LEAST_POINTS:
                yield cloud_m, row["category"], (centre_m, size_m, yaw_rad), cloud_m[inside]


def measure(seed: int) -> Iterator[Figure]:
    if not DATA.is_dir():
        print(f"The one-click fit is not measured, as {DATA} is missing.", file=sys.stderr)
        return
    rng, ious, slowest_s, count = np.random.default_rng(seed), defaultdict(list), 0.0, 0
    for cloud_m, category, true, own_m in _objects():
        count += 1
        for _ in range(TRIES):
            centre_m, size_m, yaw_rad = true
            starts = {
                "sloppy box": (
                    centre_m + rng.normal(0, 0.2, 3) * np.sqrt(size_m * size_m[1]),
                    size_m * rng.uniform(0.8, 1.4, 3),
                    yaw_rad + rng.normal(0, 0.25),
                )
            }
            if category in USUAL_M:
                usual_m = np.array(USUAL_M[category], np.float64)
                starts["click"] = rng.choice(own_m), usual_m, rng.uniform(-math.pi, math.pi)
            for name, start in starts.items():
                began_s = time.perf_counter()
                fit = fit_box(cloud_m, *start, viewpoint_m=LIDAR_M, keeps_size=False)
                slowest_s = max(slowest_s, time.perf_counter() - began_s)
                after = (fit.centre_m, fit.size_m, fit.yaw_rad) if fit else start
                pair = overlap(start, true), overlap(after, true)
                ious[name].append(pair)
                if category == "REGULAR_VEHICLE":
                    ious[f"{name}, cars only"].append(pair)
    yield Figure(f"real boxes with {LEAST_POINTS} points", count, "")
    for name, pairs in sorted(ious.items()):
        before, after = np.mean(pairs, axis=0)
        yield Figure(f"{name}: mean IoU before the fit", before, "")
        yield Figure(f"{name}: mean IoU after the fit", after, "")
    yield Figure("slowest fit", 1000 * slowest_s, "ms", at_most=100)


if __name__ == "__main__":
    report(__doc__, measure)
