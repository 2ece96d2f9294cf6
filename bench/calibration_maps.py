"""How near the truth that `reeds truth` derives from lidar comes to the simulator's exact truth.

The poses are those that it fuses from the simulated receiver and IMU. The calibration is exact.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from figures import Figure, report
from numpy.typing import NDArray
from scipy.spatial import KDTree

from reeds_ros.calibration.fusion import fuse
from reeds_ros.calibration.lidar_truth.derivation import Derivation, Order
from reeds_ros.calibration.navigation import Sources, read_navigation
from reeds_ros.calibration.true_poses import Limits, true_poses
from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.log import Run, open_run
from reeds_ros.log.run_writer import add_truth
from reeds_ros.simulation.voyage import write_voyage
from reeds_ros.truth import MapKind, MapTruth, Truth
from reeds_ros.truth.sparse_maps import known

SEEDS = 3
SECONDS = 6.1
FORMAT = FrameFormat(1604, 1100, bit_depth=10)
KINDS = (MapKind.DEPTH, MapKind.DISPARITY, MapKind.FLOW)
OFF_SHARE, OFF_M = 0.05, 0.5

Floats = NDArray[np.float64]


def derived(run: Run, scratch: Path) -> Truth:
    origin, left = run.truth().poses.origin, run.roles["left"]
    legs = fuse(read_navigation(run, Sources()), LocalFrame(origin))
    poses = true_poses(legs, "base_link", origin, Limits())
    order = Order([run.roles["lidar"]], [(k, left) for k in KINDS], run.roles["right"], True)
    *maps, surface = (part.truth for part in Derivation(run, poses, order, scratch).parts())
    return Truth(poses, maps=maps, surface=surface)


def pairs(own: MapTruth, exact: Truth) -> Iterator[tuple[int, Floats, Floats]]:
    """Each map's stamp, with it and the exact one."""
    true = exact.map(own.kind, own.topic)
    numbers = {stamp_ns: n for n, stamp_ns in enumerate(true.stamps_ns.tolist())}
    for number, stamp_ns in enumerate(own.stamps_ns.tolist()):
        yield stamp_ns, own.load(number), true.load(numbers[stamp_ns])


def errors(own: Truth, exact: Truth) -> Iterator[tuple[str, Floats]]:
    """Where the exact map has sky or water's flow, an error is infinite."""
    depth, disparity, flow = own.maps
    masks = exact.map(MapKind.INSTANCES, depth.topic)
    for stamp_ns, own_m, true_m in pairs(depth, exact):
        shares = np.nan_to_num(own_m / true_m, nan=0) - 1
        yield "depth", shares[known(own_m)]
        yield "pixels", known(own_m).sum()[None]
        for number in np.flatnonzero(masks.stamps_ns == stamp_ns):
            yield "vessels", shares[known(own_m) & (masks.load(number) > 0)]
    for name, maps in (("disparity", disparity), ("flow", flow)):
        for _, own_px, true_px in pairs(maps, exact):
            off_px = (own_px - true_px)[known(own_px)].reshape(known(own_px).sum(), -1)
            yield name, np.nan_to_num(np.linalg.norm(off_px, axis=1), nan=np.inf)
    own_m, true_m = own.surface.points_m, exact.surface.points_m
    for name, points_m, others_m in (("stray", own_m, true_m), ("missed", true_m, own_m)):
        tree = KDTree(others_m, balanced_tree=False, compact_nodes=False)
        yield name, np.isinf(tree.query(points_m, distance_upper_bound=OFF_M)[0])


def sgbm_figures(path: Path, own: Truth, exact: Truth) -> Iterator[Figure]:
    disparity = own.maps[1]
    same = [np.where(known(mine), true, mine) for _, mine, true in pairs(disparity, exact)]
    truths = {
        "derived disparity": disparity,
        "exact disparity at the same pixels": replace(disparity, load=same.__getitem__),
        "exact disparity at every pixel": exact.map(MapKind.DISPARITY, disparity.topic),
    }
    for number, (name, maps) in enumerate(truths.items()):
        add_truth(path, Truth(maps=[maps]))
        result = evaluate(path, ["sgbm"], out=path.parent / f"out{number}", presets="1280x720@1")
        yield Figure(f"sgbm's EPE by {name}", result["results"][0]["metrics"]["epe_px"], "px")


def measure(seed: int) -> Iterator[Figure]:
    found, scores = defaultdict(list), []
    for number in range(SEEDS):
        with TemporaryDirectory() as folder:
            path, sensors = Path(folder, "run"), ["stereo", "lidar", "gnss", "imu"]
            kinds = [*KINDS, "instances", "surface"]
            write_voyage(
                path, SECONDS, seed + number, sensors, kinds, frame_format=FORMAT, rate_hz=10
            )
            with open_run(path) as run:
                exact, own = run.truth(), derived(run, Path(folder))
            for key, values in errors(own, exact):
                found[key].append(values)
            scores = scores or list(sgbm_figures(path, own, exact))
    each = {key: np.concatenate(values) for key, values in found.items()}
    yield Figure("derived depth: pixels in a map", each["pixels"].mean(), "")
    for name, key in (("derived depth", "depth"), ("derived depth of vessels", "vessels")):
        yield Figure(f"{name}: median error", 100 * np.median(np.abs(each[key])), "%")
        yield Figure(f"{name}: over 5 % too far (leaks)", 100 * np.mean(each[key] > OFF_SHARE), "%")
        yield Figure(f"{name}: over 5 % too near", 100 * np.mean(each[key] < -OFF_SHARE), "%")
    for key in ("disparity", "flow"):
        yield Figure(f"derived {key}: median error", np.median(each[key]), "px")
        yield Figure(f"derived {key}: over 1 px off", 100 * np.mean(each[key] > 1), "%")
    yield Figure("derived surface: over 0.5 m from the exact one", 100 * each["stray"].mean(), "%")
    yield Figure("exact surface: over 0.5 m from the derived one", 100 * each["missed"].mean(), "%")
    yield from scores


if __name__ == "__main__":
    report(__doc__, measure)
