"""`reeds calibrate intrinsics`, on simulated sessions and on OpenCV's real photographs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import missing
from log_fixtures import reeds
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.board import Board
from reeds_ros.calibration.board_views import FRAMES_PER_SEARCH, View, find_views
from reeds_ros.calibration.corners import find_corners
from reeds_ros.calibration.findings import UndeterminedError
from reeds_ros.calibration.frame_samples import FrameSamples
from reeds_ros.calibration.lens_fit import fit_lens
from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import to_pixels, to_rays
from reeds_ros.log import Calibration, Transform, open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.simulation.lens_session import Conduct, write_lens_session
from reeds_ros.simulation.optics import Checkerboard, Optics

PHOTOGRAPHS = Path("/usr/share/doc/opencv-doc/examples/data")
SIZE = 640, 480
PINHOLE = Camera.pinhole("camera", SIZE, (600, 600), (320, 240))


def calibrated(capsys, run, *words):
    code, out, error = reeds(capsys, "calibrate", "intrinsics", run, "--json", *words)
    assert code == 0, error
    return json.loads(out)


def versions(run):
    return len(list((run / "calibration").iterdir()))


@pytest.fixture(scope="module")
def photographs():
    return PHOTOGRAPHS if PHOTOGRAPHS.is_dir() else missing("Debian's opencv-doc")


def photographed_pair(photographs, path, transforms=()):
    topics = {side: f"/{side}/image" for side in ("left", "right")}
    rig = Calibration({topic: Camera(side, *SIZE) for side, topic in topics.items()}, transforms)
    with create_run(path, roles=topics, calibration=rig) as run:
        for side, topic in topics.items():
            pictures = run.pictures(topic)
            for second, file in enumerate(sorted(photographs.glob(f"{side}??.jpg")), 1):
                pictures.write(second * 10**9, file.read_bytes())
    return path


def test_real_photographs_give_opencvs_own_lens_and_a_pair_that_shares_rows(
    photographs, tmp_path, capsys
):
    run, board = photographed_pair(photographs, tmp_path / "run"), ("--board", "9x6")
    found = calibrated(capsys, run, *board, "--square-m", 0.025, "--out", tmp_path / "yaml")
    assert found["sensors"]["/left/image"]["residuals"]["reprojection_rms_px"] < 0.3
    assert found["sensors"]["/right/image"]["residuals"]["pair_views"] >= 12
    rig = open_run(run).calibration
    left, right = rig.cameras.values()
    theirs = cv2.FileStorage(str(photographs / "left_intrinsics.yml"), cv2.FILE_STORAGE_READ)
    k = theirs.getNode("camera_matrix").mat()
    assert left.k[0] == pytest.approx(k[0, 0], rel=0.005)
    assert (left.k[2], left.k[5]) == pytest.approx(k[:2, 2], abs=2.5)

    rows_px = []
    for side, camera in (("left", left), ("right", right)):
        _, corners_px = cv2.findChessboardCornersSB(
            cv2.imread(str(photographs / f"{side}07.jpg"), 0), (9, 6)
        )
        k, r, p = (np.reshape(each, (3, -1)) for each in (camera.k, camera.r, camera.p))
        turned_px = cv2.undistortPoints(corners_px, k, np.array(camera.d), R=r, P=p)
        rows_px.append(np.sort(turned_px.reshape(-1, 2)[:, 1]))
    assert np.sqrt(np.mean(np.subtract(*rows_px) ** 2)) < 0.3

    # The two files alone give another run the same pair, whichever camera is on its boat.
    files = [tmp_path / "yaml" / f"{side}.yaml" for side in ("left", "right")]
    words = "--camera", "left", "--from", files[0], "--camera", "right", "--from", files[1]
    swapped = "--camera", "left", "--from", files[1], "--camera", "right", "--from", files[0]
    assert "the other way round" in reeds(capsys, "calibrate", "intrinsics", run, *swapped)[2]
    assert (
        "takes metres" in reeds(capsys, "calibrate", "intrinsics", run, *board, "--square-m", 25)[2]
    )
    rigs = (
        [("boat", "right")],
        [("right", "left")],
        [("boat", "bar"), ("bar", "left"), ("bar", "right")],
    )
    for number, links in enumerate(rigs):
        mounts = [Transform(parent, child, np.eye(4)) for parent, child in links]
        calibrated(
            capsys, other := photographed_pair(photographs, tmp_path / str(number), mounts), *words
        )
        carried = open_run(other).calibration
        assert carried.cameras == rig.cameras
        assert carried.transform("left", "right") == pytest.approx(rig.transform("left", "right"))


def test_a_folder_of_photographs_takes_opencvs_file_and_a_wrong_board_is_named(
    photographs, tmp_path, capsys
):
    (folder := tmp_path / "photographs").mkdir()
    for number in (1, 2, 3):
        shutil.copy(photographs / f"left0{number}.jpg", folder)
    run = tmp_path / "run"
    assert reeds(capsys, "import", "images", folder, run)[0] == 0
    for board, cause in (("10x7", "a board of 9x6 inner"), ("9x6", "there are 3")):
        code, _, error = reeds(capsys, "calibrate", "intrinsics", run, "--board", board)
        assert (code, cause in error, versions(run)) == (1, True, 1)
    calibrated(capsys, run, "--from", photographs / "left_intrinsics.yml")
    (camera,) = open_run(run).calibration.cameras.values()
    assert (camera.k[0], camera.p[0], camera.d[0]) == pytest.approx(
        (535.9157, 535.9157, -0.266373), 1e-5
    )
    corners_px = np.array([(0.0, 0), (639, 479)])
    assert to_pixels(camera, to_rays(camera, corners_px)) == pytest.approx(corners_px, abs=0.01)


def test_a_simulated_bayer_pair_is_found_within_its_deviations_despite_spoilt_views(
    tmp_path, capsys
):
    conduct, bayer = Conduct(board_frames=24, sweep_frames=0), FrameFormat(640, 440, 10, "grbg")
    hidden = write_lens_session(run := tmp_path / "run", 2, bayer, conduct, is_pair=True)
    code, _, error = reeds(capsys, "calibrate", "intrinsics", run, "--board", "9x6")
    assert (code, "--square-m" in error) == (2, True)
    sensors = calibrated(capsys, run, "--board", "9x6", "--square-m", 0.06)["sensors"]
    rig = open_run(run).calibration
    for topic, optics in hidden.optics.items():
        assert rig.cameras[topic].k[0] == pytest.approx(optics.camera.k[0], rel=0.002)
        residuals = sensors[topic]["residuals"]
        assert residuals["reprojection_rms_px"] < 0.3
        assert min(residuals["blurred_views"], residuals["outlier_views"]) > 0
    true, estimates = hidden.left_from_right, sensors["/right/image"]["estimates"]
    true_values = np.r_[true[:3, 3], Rotation.from_matrix(true[:3, :3]).as_rotvec(degrees=True)]
    of_pose = [each for name, each in estimates.items() if name.startswith("from_left")]
    for each, value, most in zip(of_pose, true_values, [0.002] * 3 + [0.1] * 3, strict=True):
        assert abs(each["value"] - value) < min(4 * each["deviation"], most)
    assert rig.transform("left_optical", "right_optical") == pytest.approx(true, abs=0.002)
    p = rig.cameras["/right/image"].p
    assert -p[3] / p[0] == pytest.approx(np.linalg.norm(true[:3, 3]), abs=0.0005)


@pytest.mark.parametrize(
    ("tilt_deg", "reach_m", "noise_px", "cause"),
    [
        (1, 0.3, 0.05, "focal length of /bow is unknown.*Tilt"),
        (30, 0.02, 0.05, "distortion of /bow is unknown.*covered only"),
        (30, 0.3, 2, "lens of /bow is unknown.*flat, stiff board"),
        (9, 0.3, 0.3, "focal length of /bow is good to only"),
    ],
)
def test_views_that_cannot_tell_the_lens_are_refused(tilt_deg, reach_m, noise_px, cause):
    rng, board, views = np.random.default_rng(0), Board((9, 6), 0.04), []
    for _ in range(15):
        turn = Rotation.from_rotvec(rng.uniform(-tilt_deg, tilt_deg, 3), degrees=True)
        place_m = *rng.uniform(-reach_m, reach_m, 2), 1
        seen_px = to_pixels(PINHOLE, turn.apply(board.corners_m - (0.16, 0.1, 0)) + place_m)
        views.append(View(0, 0, rng.normal(seen_px, noise_px).reshape(6, 9, 2), 1.5))
    with pytest.raises(UndeterminedError, match=cause):
        fit_lens(views, board, SIZE, "/bow")


def test_a_distant_board_with_no_margin_is_found_in_a_mosaic_without_bias():
    camera, pose = replace(PINHOLE, width=220, height=120), np.diag([1.0, -1, -1, 1])
    pose[:3, :3] = Rotation.from_rotvec([0.2, 0.3, 0.1]).as_matrix() @ pose[:3, :3]
    pose[:3, 3] = -3.9, -3.4, 11
    light = np.full((120, 220), 0.3, np.float32)
    Optics(camera).paint(light, Checkerboard(16, 6, 0.15), pose)
    light *= np.tile([[0.6, 1], [1, 0.8]], (60, 110)) * np.linspace(0.6, 1.2, 220)
    found_px = find_corners(
        (light * 65535).astype(np.uint16), FrameFormat(220, 120, 10, "rggb"), (15, 5)
    )
    corners_m = 0.15 * np.array([(x - 7, 2 - y, 0) for y in range(5) for x in range(15)])
    true_px = to_pixels(camera, corners_m @ pose[:3, :3].T + pose[:3, 3])
    assert np.abs(found_px.reshape(-1, 2) - true_px).max() < 0.1


def test_a_long_run_is_sampled_and_then_searched_where_the_board_was(tmp_path, monkeypatch):
    with create_run(tmp_path / "run", calibration=Calibration({"/c": Camera("c", 8, 8)})) as run:
        frames = run.camera("/c", FrameFormat(8, 8))
        for index in range(3000):
            frames.write(index + 1, np.full((8, 8), 1000 <= index < 1100, np.uint8))
    looks, grid_px = [], np.dstack(np.meshgrid(*[np.arange(3.0)] * 2))

    def found(pixels, *_):
        looks.append(pixels)
        return grid_px if pixels.any() else None

    monkeypatch.setattr("reeds_ros.calibration.board_views.find_corners", found)
    monkeypatch.setattr("reeds_ros.calibration.board_views.board_size_seen", lambda *_: None)
    assert len(find_views(FrameSamples(open_run(tmp_path / "run"), "/c"), Board((3, 3)))) == 100
    assert len(looks) <= 2 * FRAMES_PER_SEARCH
