"""The baselines of disparity, flow and depth."""

import cv2
import numpy as np
import pytest
from map_scenes import expected
from scipy.spatial.transform import Rotation

from reeds_ros.baselines.dense_matching import FlowTracker, find_disparity
from reeds_ros.baselines.sea_plane import Leveller, SeaView, find_waterline, up_from_horizon
from reeds_ros.datasets.middlebury import import_middlebury
from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run
from reeds_ros.simulation import simulate

K = np.array([[500.0, 0, 330], [0, 500, 190], [0, 0, 1]])


def scores(folder, source, baseline):
    import_middlebury(source, folder / "run")
    result = evaluate(folder / "run", [baseline], out=folder / "out", presets=["source@native"])
    return result["results"][0]["metrics"]


def test_sgbm_beats_every_constant_and_the_reference_result_on_a_real_pair(data, tmp_path):
    source = data / "stereo_motorcycle"
    metrics = scores(tmp_path, source, "sgbm")
    true_px = np.load(source / "disp.npz")["arr_0"]
    true_px = true_px[np.isfinite(true_px)]
    constant = min(100 * np.mean(np.abs(true_px - px) > 3) for px in range(60))
    reference = expected(data, "stereo_motorcycle")["missing predictions count as disparity 0"]
    assert metrics["d1_percent"] < reference["d1_percent"] < constant
    assert metrics["density"] == 1


def test_dis_flow_beats_no_motion_on_a_real_pair(data, tmp_path):
    metrics = scores(tmp_path, data / "flow_rubberwhale", "dis_flow")
    assert metrics["epe_px"] < expected(data, "flow_rubberwhale")["zero flow"]["epe_px"] / 4


def test_the_sea_plane_beats_every_constant_on_a_simulated_frame(tmp_path):
    simulate(tmp_path / "run", seconds=0.02, seed=1, sensors=["camera", "imu"], truth=["depth"])
    names = ["sea_plane_depth", "sea_plane_video_depth", "sea_plane_sparse_depth"]
    options = {"presets": ["802x550@native"], "parameters": {names[1]: {"imu": 1}}}
    result = evaluate(tmp_path / "run", names, out=tmp_path / "out", **options)
    rows = {row["algorithm"]: row for row in result["results"]}
    assert [rows[name]["reason"] for name in names] == [None] * 3
    with open_run(tmp_path / "run") as run:
        true_m = run.truth().maps[0].load(0)[2::16, 2::16]
    true_m = true_m[true_m < 1000]
    constant = min(np.mean(np.abs(depth_m - true_m) / true_m) for depth_m in range(5, 200))
    assert max(row["metrics"]["absrel"] for row in rows.values()) < constant
    assert "imu" in rows[names[1]]["inputs"]


def test_a_halved_picture_is_answered_in_the_whole_one_s_pixels():
    noise = np.random.default_rng(0).integers(0, 256, (203, 420), np.uint8)
    wide = cv2.equalizeHist(cv2.GaussianBlur(noise, (0, 0), 2))
    left, right = wide[:, :401], wide[:, 12:413]
    disparity_px = find_disparity(left, right, 0.15, 30_000)
    assert (disparity_px.shape, np.median(disparity_px)) == (left.shape, 12)
    tracker = FlowTracker(30_000)
    assert tracker.track(left) is None
    flow_px = tracker.track(right)
    assert flow_px.shape == (*left.shape, 2)
    assert np.median(flow_px, axis=(0, 1)) == pytest.approx((-12, 0), abs=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 2), (17, 17), (20, 900)])
def test_a_tiny_or_blank_picture_is_still_answered(shape):
    blank, tracker = np.zeros(shape, np.uint8), FlowTracker(10_000)
    tracker.track(blank)
    assert tracker.track(blank).shape == (*shape, 2)
    assert find_disparity(blank, blank, 0.15, 10_000).shape == shape
    assert find_waterline(blank, 10_000) is None


def test_a_pixel_s_depth_is_where_its_ray_meets_the_water():
    up = Rotation.from_euler("xz", [3, -4], degrees=True).apply([0, -1, 0])
    x_px, y_px = np.float32([10, 600, 300, 300, 300]), np.float32([390, 300, 260, 100, 0])
    depths_m = SeaView(K, up, 4.0, 900, np.full(640, 260.0)).depths_m(x_px, y_px)
    points_m = depths_m * np.linalg.solve(K, [x_px, y_px, np.ones(5)])
    assert (up @ points_m)[:3] == pytest.approx(-4, rel=1e-5)
    assert depths_m[3:] == pytest.approx(depths_m[2])
    assert SeaView(K, up, 4.0, 900, None).depths_m(x_px, y_px)[3:] == pytest.approx(900)


def test_the_horizon_of_an_open_sea_tells_which_way_is_up():
    up = Rotation.from_euler("xz", [3, -4], degrees=True).apply([0, -1, 0])
    rows, columns = np.indices((400, 640))
    rays = np.dstack([(columns - 330) / 500, (rows - 190) / 500, np.ones(rows.shape)])
    waves = np.random.default_rng(0).normal(70, 5, rows.shape)
    picture = np.where(rays @ up > 0, 200, waves).astype(np.uint8)
    found = up_from_horizon(K, find_waterline(picture, 100_000))
    assert np.degrees(np.arccos(found @ up)) < 0.4


def test_the_leveller_follows_a_roll_that_it_joins_halfway():
    leveller, times_s = Leveller(np.array([0.0, 0, 1])), np.arange(1500) / 100
    rolls, rates = 0.1 * np.cos(1.5 * times_s), -0.15 * np.sin(1.5 * times_s)
    errors = []
    for time_s, roll, rate in zip(times_s, rolls, rates, strict=True):
        leveller.turn(round(time_s * 1e9), np.array([rate, 0, 0]))
        errors.append(leveller.up - (0, np.sin(roll), np.cos(roll)))
    assert np.abs(errors[500:]).max() < 0.015
