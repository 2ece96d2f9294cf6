"""Scores the examples against the truth of simulated runs. test_readme.py has harbour.py."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reeds_ros.cli import main
from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.simulation import simulate
from reeds_ros.simulation.voyage import write_voyage

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
LIDAR = f"{EXAMPLES}/lidar.py:LidarOdometry"


@pytest.fixture(scope="module")
def stereo_run(tmp_path_factory):
    """The boat moves 1.6 m."""
    path, half_size = tmp_path_factory.mktemp("stereo") / "run", FrameFormat(1604, 1100, 10)
    write_voyage(path, 0.21, 0, ["stereo"], (), frame_format=half_size, rate_hz=30)
    return path


@pytest.fixture(scope="module")
def lidar_run(tmp_path_factory):
    """The boat moves 5 m."""
    lidar = {"sensors": ["lidar"], "truth": ()}
    simulate(path := tmp_path_factory.mktemp("lidar") / "run", seconds=0.7, **lidar)
    return path


def scored(run, specs, out, **options):
    rows = evaluate(run, specs, out=out, **options)["results"]
    for row in rows:
        assert (row["status"], row["reason"]) == ("ok", None)
        assert row["frames_scored"] == row["frames_answered"] == row["frames_offered"]
    return rows


def test_the_cpp_detector_scores_as_the_python_one(program, voyage, tmp_path):
    folder = shutil.copytree(EXAMPLES / "cpp", tmp_path / "cpp", ignore=lambda *_: ["build"])
    flags = [f"-DCMAKE_PREFIX_PATH={ROOT}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror"]
    for words in (["-B", "build", *flags], ["--build", "build"]):
        subprocess.run([program("cmake"), *words], cwd=folder, check=True)
    specs = {"cpp": folder / "harbour.yaml", "python": f"{EXAMPLES}/harbour.py:Harbour"}
    presets = ["1920x1280@10", "1382x512@30", "640x480@native"]
    rows = scored(voyage, specs, tmp_path / "out", presets=presets, end_s=0.21)
    cpp, python = (
        {row["preset"]: row["metrics"] for row in rows if row["algorithm"] == name}
        for name in specs
    )
    assert cpp == python
    assert min(cpp[preset]["ap"] for preset in presets) > 0.2
    assert {row["transport"] for row in rows} == {"loan"}


def test_the_stereo_odometry_finds_the_path_in_metres(stereo_run, tmp_path):
    spec = f"{EXAMPLES}/stereo.py:StereoOdometry"
    (row,) = scored(stereo_run, spec, tmp_path, presets=["1280x720@30"])
    assert (row["frames_scored"], row["options"]["align"]) == (7, "se3")
    assert row["metrics"]["ate_origin_rmse_m"] < 0.05  # Standing still gives 1 m.


def test_the_lidar_odometry_finds_the_path(lidar_run, tmp_path):
    (row,) = scored(lidar_run, LIDAR, tmp_path)
    assert row["frames_scored"] == 7
    assert row["metrics"]["ate_origin_rmse_m"] < 0.15  # Standing still gives 3 m.


def test_the_plain_lidar_subscriber_scores_as_the_loaned_node(lidar_run, tmp_path):
    pytest.importorskip("sensor_msgs_py", reason="it comes with ROS, and has no wheel")
    loaned, plain = scored(lidar_run, [LIDAR, EXAMPLES / "lidar_subscriber.yaml"], tmp_path)
    assert {loaned["transport"], plain["transport"]} == {"loan", "copy"}
    assert plain["metrics"] == loaned["metrics"]


def test_the_endpoint_finds_boats(stereo_run, tmp_path):
    command = [sys.executable, EXAMPLES / "endpoint.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            (row,) = scored(stereo_run, url, tmp_path, task="detection_2d", presets="640x480@10")
        finally:
            server.kill()
    assert row["transport"] == "http"
    assert row["metrics"]["ap"] > 0.2


def test_detr_finds_real_boats_and_is_counted(data, tmp_path):
    for module in ("torch", "timm", "transformers"):
        pytest.importorskip(module, reason="DETR is optional, and is downloaded")
    source = data / "maritime_seadronessee/swimmers_1080p"
    assert main(["import", "coco", str(source), str(tmp_path / "run"), "--rate-hz", "2"]) == 0
    options = {"task": "detection_2d", "presets": "source@0.2", "timeout_s": 300}
    (row,) = scored(tmp_path / "run", f"{EXAMPLES}/detr.py:detect", tmp_path, **options)
    assert row["metrics"]["ap50"] > 0.1
    assert (row["cost"]["model_source"], row["cost"]["precision"]) == ("counted", "fp32")
    assert row["cost"]["parameters_m"] == pytest.approx(41.5, abs=0.3)  # Its paper says 41 M.


def test_the_list_of_examples_names_every_one():
    listed = (EXAMPLES / "README.md").read_text()
    for path in EXAMPLES.iterdir():
        assert f"]({path.name}" in listed or path.name in ("README.md", "__pycache__")
