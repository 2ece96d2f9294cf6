"""How well `reeds calibrate antennas` and then `extrinsics` find hidden mounts, on ten seeds.

The ten runs have frames of half the size, to save time and disk. One more, at full size and with
the machine to itself, is timed.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from calibration_antennas import errors as antenna_errors
from figures import Figure, report
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.calibrator import calibrate_antennas
from reeds_ros.calibration.antennas.recordings import choose_topics
from reeds_ros.calibration.board import SurveyedBoard
from reeds_ros.calibration.extrinsics.solve import calibrate_extrinsics
from reeds_ros.calibration.findings import Findings, append
from reeds_ros.calibration.fusion import fuse
from reeds_ros.calibration.navigation import Sources, read_navigation
from reeds_ros.calibration.true_poses import Limits, true_poses
from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.geometry.poses import angles_deg
from reeds_ros.log import Calibration, Run, open_run
from reeds_ros.log.run_writer import add_calibration, add_truth
from reeds_ros.simulation.camera import BODY_FROM_OPTICAL, FORMAT
from reeds_ros.simulation.trial import LIDAR_DENSE_S, simulate_trial
from reeds_ros.simulation.trial_cameras import DENSE_S
from reeds_ros.simulation.trial_scene import BOARD, survey
from reeds_ros.truth import Truth

SEEDS = 10
HALF_SIZE = FrameFormat(FORMAT.width // 2, FORMAT.height // 2, FORMAT.bit_depth)
BASELINES = {"stereo_odometry": DENSE_S, "kiss_icp": LIDAR_DENSE_S}
SHOWN = ("x_m", "y_m", "z_m", "roll_deg", "pitch_deg", "yaw_deg", "time_offset_ms")

# A name, the key of a trial's result, its factor and unit, and the target.
WORST = (
    ("antennas, from the lidar", "antennas_m", 100, "cm", 3),
    ("IMU, from the lidar", "imu_m", 100, "cm", 3),
    ("receiver's angle", "gnss_deg", 1, "deg", None),
    ("IMU's angle", "imu_deg", 1, "deg", None),
    ("camera's angle", "image_deg", 1, "deg", 0.1),
    ("camera's place", "image_m", 100, "cm", 2),
    ("camera's time offset", "image_ms", 1, "ms", 1),
    ("lidar's angle", "packets_deg", 1, "deg", 0.1),
    ("lidar's place", "packets_m", 100, "cm", 2),
    ("lidar's time offset", "packets_ms", 1, "ms", 1),
    ("radar's yaw", "spokes_yaw_deg", 1, "deg", 0.5),
    ("radar's time offset", "spokes_ms", 1, "ms", None),
    ("error of the extrinsics over its stated deviation", "deviations", 1, "x", None),
)
QUANTITIES = {"m": "places", "deg": "angles", "ms": "time offsets"}


def mount_errors(run: Run, findings: Findings, true: Calibration) -> dict[str, float]:
    """The worst of each kind of sensor, in base_link."""
    worst, ratios = dict[str, float](), {unit: list[float]() for unit in QUANTITIES}
    for topic, true_ns in true.time_offsets_ns.items():
        frame, kind = run.frame_id(topic), topic.rpartition("/")[2]
        own, right = (each.transform("base_link", frame) for each in (run.calibration, true))
        body = right @ BODY_FROM_OPTICAL.T if kind == "image" else right
        angles = Rotation.from_matrix(body[:3, :3]).as_euler("xyz", degrees=True)
        values = dict(zip(SHOWN, [*right[:3, 3], *angles, true_ns / 1e6], strict=True))
        estimates = findings.sensors[topic].estimates
        off = {n: abs((e.value - values[n] + 180) % 360 - 180) for n, e in estimates.items()}
        found = {
            f"{kind}_deg": angles_deg(np.linalg.solve(right, own)[np.newaxis])[0],
            f"{kind}_m": np.linalg.norm((own - right)[:3, 3]),
            f"{kind}_ms": abs(run.calibration.time_offsets_ns[topic] - true_ns) / 1e6,
            f"{kind}_yaw_deg": off["yaw_deg"],
            "deviations": max(off[name] / each.deviation for name, each in estimates.items()),
        }
        worst |= {key: max(value, worst.get(key, 0)) for key, value in found.items()}
        for name, each in estimates.items():
            ratios[name.rpartition("_")[2]].append(off[name] / each.deviation)
    return worst | {f"variance_{unit}": np.mean(np.square(own)) for unit, own in ratios.items()}


def baseline_errors(path: Path, when: str) -> dict[str, float]:
    errors_m = {}
    for name, end_s in BASELINES.items():
        (row,) = evaluate(path, name, presets="source@native", end_s=end_s)["results"]
        errors_m[f"{name} {when}"] = row["metrics"]["ate_rmse_m"]
    return errors_m


def trial(seed: int, frame_format: FrameFormat = HALF_SIZE) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        true = simulate_trial(path := Path(folder, "run"), seed=seed, frame_format=frame_format)
        began = time.perf_counter()
        with open_run(path) as run:
            as_drawn, topics = run.calibration, choose_topics(run, None, None, None)
            calibration, findings = calibrate_antennas(run, topics, keep="gnss")
            append(run, calibration, findings)
        result = antenna_errors(calibration, true) | {"antennas_s": time.perf_counter() - began}

        board = SurveyedBoard(
            (BOARD.columns - 1, BOARD.rows - 1), BOARD.square_m, **vars(survey(seed))
        )
        began = time.perf_counter()
        with open_run(path) as run:
            calibration, findings = calibrate_extrinsics(run, board)
            append(run, calibration, findings)
        result["extrinsics_s"] = time.perf_counter() - began
        if frame_format != HALF_SIZE:
            return result

        with open_run(path) as run:
            result |= mount_errors(run, findings, true)
            legs = fuse(read_navigation(run, Sources()), LocalFrame(board.place))
        add_truth(path, Truth(true_poses(legs, "base_link", board.place, Limits())))
        result |= baseline_errors(path, "after")
        add_calibration(path, as_drawn)
        return result | baseline_errors(path, "before")


def measure(seed: int) -> Iterator[Figure]:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        trials = list(pool.map(trial, range(seed, seed + SEEDS)))
    for name, key, factor, unit, target in WORST:
        worst = max(each[key] for each in trials)
        yield Figure(f"{name}, worst seed", factor * worst, unit, at_most=target)
    for unit, name in QUANTITIES.items():
        ratio = np.sqrt(np.mean([each[f"variance_{unit}"] for each in trials]))
        yield Figure(f"errors of {name} over their stated deviations, RMS", ratio, "x")
    for name in BASELINES:
        before, after = (
            np.array([t[f"{name} {when}"] for t in trials]) for when in ("before", "after")
        )
        yield Figure(f"{name}: ATE with the mounts as drawn, median", np.median(before), "m")
        yield Figure(f"{name}: ATE as calibrated, median", np.median(after), "m")
        yield Figure(f"{name}: seeds that score better", (after < before).sum(), "", at_least=SEEDS)
    timed = trial(seed, FORMAT)
    yield Figure("antennas of a run of 180 s", timed["antennas_s"], "s")
    yield Figure(
        "extrinsics of nine sensors, at full size", timed["extrinsics_s"], "s", at_most=600
    )


if __name__ == "__main__":
    report(__doc__, measure)
