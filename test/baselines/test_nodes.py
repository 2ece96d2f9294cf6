"""The baselines as users run them: evaluated nodes."""

import subprocess
import sys

import numpy as np
import pytest
from path_error import straight_ate_m

from reeds_ros.cli import main
from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.run_writer import create_run

PRESETS = ["3208x2200@10", "1920x1280@10", "1382x512@30", "1280x720@native"]


def results(run, algorithms, folder, presets=("source@native",), **options):
    result = evaluate(run, algorithms, out=folder / "out", presets=presets, **options)
    return result["results"]


def metrics_of(row):
    assert row["status"] == "ok", row["reason"]
    assert row["frames_answered"] == row["frames_offered"] > 0
    return row["metrics"]


@pytest.fixture(scope="module")
def on_the_voyage(voyage, tmp_path_factory):
    names = ["mono_odometry", "water_detector"]
    rows = results(voyage, names, tmp_path_factory.mktemp("baselines"), PRESETS)
    return {(row["algorithm"], row["preset"]): row for row in rows}


@pytest.fixture(scope="module")
def uncalibrated(tmp_path_factory):
    """Each algorithm's row, on cameras with no intrinsics."""
    folder = tmp_path_factory.mktemp("uncalibrated")
    roles = {"camera": "/bow", "left": "/left", "right": "/right"}
    calibration = Calibration({topic: Camera(topic[1:], 64, 48) for topic in roles.values()})
    with create_run(folder / "run", roles=roles, calibration=calibration) as writer:
        for topic in roles.values():
            camera = writer.camera(topic, FrameFormat(64, 48))
            for second in (1, 2):
                camera.write(second * 10**9, np.zeros((48, 64), np.uint8))
    parameters = {"whole": {"threshold": 4}, "wrong": {"threshold": -1.0}}
    algorithms = [
        "mono_odometry",
        "stereo_odometry",
        "whole=water_detector",
        "wrong=water_detector",
    ]
    rows = results(folder / "run", algorithms, folder, parameters=parameters)
    return {row["algorithm"]: row for row in rows}


@pytest.mark.parametrize("preset", PRESETS)
def test_odometry_has_under_a_fifth_of_a_straight_lines_error(voyage, on_the_voyage, preset):
    with open_run(voyage) as run:
        straight_m = straight_ate_m(run.truth().poses.trajectory.world_from_body[:, :3, 3])
    assert metrics_of(on_the_voyage["mono_odometry", preset])["ate_rmse_m"] < straight_m / 5


@pytest.mark.parametrize("preset", PRESETS)
def test_the_detector_finds_simulated_boats(on_the_voyage, preset):
    assert metrics_of(on_the_voyage["water_detector", preset])["ap"] > 0.1


def test_odometry_follows_a_real_cars_turning(data, tmp_path):
    run = tmp_path / "run"
    assert main(["import", "kitti-odometry", str(data / "camera_kitti_06"), str(run)]) == 0
    [row] = results(run, ["mono_odometry"], tmp_path)
    assert metrics_of(row)["rpe_rmse_deg"] < 0.085


def test_the_detector_finds_real_swimmers(data, tmp_path):
    run, source = tmp_path / "run", data / "maritime_seadronessee" / "swimmers_1080p"
    arguments = [str(source / "gt_coco.json"), str(run), "--images", str(source / "images")]
    assert main(["import", "coco", *arguments, "--rate-hz", "2"]) == 0
    [row] = results(run, ["water_detector"], tmp_path)
    assert metrics_of(row)["ap"] > 0.1


@pytest.mark.parametrize(
    ("name", "words"),
    [("mono_odometry", "'bow' is uncalibrated"), ("stereo_odometry", "needs a rectified pair")],
)
def test_odometry_says_that_it_needs_a_calibration(uncalibrated, name, words):
    assert uncalibrated[name]["status"] == "crashed"
    assert words in uncalibrated[name]["reason"]


def test_parameters_are_checked(uncalibrated):
    assert uncalibrated["whole"]["reason"] is None
    assert (
        "threshold is -1.0, but must be a number from 1 to 100" in uncalibrated["wrong"]["reason"]
    )


def test_listing_the_baselines_imports_neither_ros_nor_opencv():
    code = "import sys, reeds_ros.baselines; assert not {'cv2', 'rclpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
