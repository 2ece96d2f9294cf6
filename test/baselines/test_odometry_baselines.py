"""Odometry from a stereo pair, a lidar and a radar, on simulated voyages and two real sweeps."""

import numpy as np
import pytest
from path_error import straight_ate_m
from pyarrow import feather
from scipy.spatial.transform import Rotation

from reeds_ros.baselines.lidar_registration import LidarOdometry
from reeds_ros.baselines.radar_matching import RadarMatcher, leading_edges
from reeds_ros.baselines.stereo_tracking import StereoTracker
from reeds_ros.evaluation import evaluate
from reeds_ros.geometry.interpolation import poses_at
from reeds_ros.log import open_run
from reeds_ros.simulation import simulate

S = 10**9


def assert_it_beats_a_straight_line(row, run, stamps_ns):
    """By a factor of five, though only the line is given its best scale."""
    assert row["status"] == "ok", row["reason"]
    assert row["frames_scored"] == row["frames_offered"] == len(stamps_ns)
    assert row["options"]["align"] == "se3"
    true_m = poses_at(run.truth().poses.trajectory, np.array(stamps_ns))[:, :3, 3]
    assert row["metrics"]["ate_rmse_m"] < straight_ate_m(true_m) / 5


def test_stereo_and_lidar_odometry_beat_a_straight_line(small_voyage):
    names = ["stereo_odometry", "kiss_icp"]
    rows = evaluate(small_voyage, names, presets="640x360@10")["results"]
    stereo, lidar = sorted(rows, key=lambda row: names.index(row["algorithm"]))
    with open_run(small_voyage) as run:
        assert_it_beats_a_straight_line(stereo, run, list(run.stamps("left"))[::2])
        assert_it_beats_a_straight_line(lidar, run, list(run.stamps("lidar")))
    assert max(row["metrics"]["rpe_rmse_deg"] for row in rows) < 0.1


def test_radar_odometry_beats_a_straight_line(tmp_path):
    simulate(tmp_path / "run", seconds=20, sensors=["radar"], truth=())
    (row,) = evaluate(tmp_path / "run", ["radar_odometry"])["results"]
    with open_run(tmp_path / "run") as run:
        assert_it_beats_a_straight_line(row, run, [turn.stamp_ns for turn, _ in run.turns("radar")])


@pytest.mark.parametrize(("voxel_m", "share_left"), [(None, 1), (0.25, 0.5)])
def test_kiss_icp_finds_a_real_cars_motion_between_two_sweeps(data, voxel_m, share_left):
    """The step is 7 cm, which the default voxel of a metre barely resolves."""
    odometry = LidarOdometry(voxel_m=voxel_m)
    for path in sorted((data / "lidar_av2").glob("3*.feather")):
        table = feather.read_table(path)
        pose = odometry.register(np.column_stack([table[axis].to_numpy() for axis in "xyz"]))
    rows = feather.read_table(data / "lidar_av2/city_SE3_egovehicle.feather").to_pylist()
    stamps_ns = sorted(int(path.stem) for path in (data / "lidar_av2").glob("3*.feather"))
    both = [next(row for row in rows if row["timestamp_ns"] == each) for each in stamps_ns]
    first, second = (Rotation.from_quat([row[f"q{axis}"] for axis in "xyzw"]) for row in both)
    step_m = first.inv().apply(np.diff([[row[f"t{a}_m"] for a in "xyz"] for row in both], axis=0))
    turn = first.inv() * second
    off_m, off = step_m - pose[:3, 3], turn.inv() * Rotation.from_matrix(pose[:3, :3])
    assert np.linalg.norm(off_m) < share_left * np.linalg.norm(step_m)
    assert off.magnitude() < turn.magnitude() / 2


@pytest.mark.filterwarnings("error")
def test_with_nothing_in_sight_each_holds_its_pose():
    blank, lidar, radar = np.zeros((120, 160), np.uint8), LidarOdometry(), RadarMatcher()
    stereo = StereoTracker(np.array([[200, 0, 80], [0, 200, 60], [0, 0, 1.0]]), 0.5, 100, 10**6)
    spokes = np.linspace(0, 2.5, 120)
    echoes = leading_edges(blank, spokes, spokes, np.full(120, 200.0))
    for number in range(6):
        assert np.allclose(stereo.track(blank, blank), np.eye(4))
        assert np.allclose(lidar.register(np.full((number, 3), np.nan), spokes[:number]), np.eye(4))
        stamp_ns, pose = radar.add(number * 3 * S, echoes)[-1]
        assert stamp_ns == number * 3 * S
        assert np.allclose(pose, np.eye(4))
    assert stereo.restarts == 5
