import json
from dataclasses import replace

import numpy as np
import pytest
from exports import export
from foreign_bags import pose_message
from log_fixtures import PERIOD_NS, TOPIC, calibration, reeds, stamp_ns, truth, write_run
from rosbags.highlevel import AnyReader

from reeds_ros.geometry import Trajectory
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.messages import serialize
from reeds_ros.log.run_writer import add_calibration, add_truth
from reeds_ros.truth import PoseTruth, Truth

POSE = "geometry_msgs/msg/PoseStamped"


def test_truth_keeps_its_nanoseconds_and_the_end_is_exclusive(tmp_path, capsys):
    add_truth(run := write_run(tmp_path / "run"), truth(x_m=1 / 3))
    export(capsys, run, tmp_path / "all.tum")
    last = (tmp_path / "all.tum").read_text().splitlines()[-1]
    assert last == f"1700000000.900000000 {1 / 3} 0.0 0.0 0.0 0.0 0.0 1.0"
    export(capsys, run, tmp_path / "first.kitti", "--end", 0.9)
    assert (np.loadtxt(tmp_path / "first.kitti") == np.eye(4)[:3].ravel()).all()


@pytest.mark.parametrize("late", [0, 2])
def test_a_camera_gets_its_own_true_pose_at_each_frame(tmp_path, capsys, late):
    """Its clock is behind that of the poses by `late` frames."""
    poses = np.tile(np.eye(4), (5, 1, 1))
    poses[:, 0, 3] = np.arange(5) * 2
    path = Trajectory(np.array([stamp_ns(2 * number) for number in range(5)]), poses)
    add_truth(run := write_run(tmp_path / "run"), Truth(PoseTruth("base_link", path)))
    add_calibration(run, replace(calibration(), time_offsets_ns={TOPIC: late * PERIOD_NS}))
    printed = export(capsys, run, tmp_path / "a.kitti", "--stream", "camera")
    expected = [[0, 0, 1, 2 + number, -1, 0, 0, 0.5, 0, -1, 0, 3] for number in range(late, 9)]
    assert np.allclose(np.loadtxt(tmp_path / "a.kitti"), expected)
    assert f"{11 + late} frames have no true pose" in printed


def test_a_later_answer_revises_an_earlier_one(tmp_path, capsys):
    with BagWriter(tmp_path / "outputs") as bag:
        for step, (at_ns, x_m) in enumerate([(stamp_ns(0), 1), (0, 2), (stamp_ns(0), 3)]):
            (matrix := np.eye(4))[0, 3] = x_m
            data = serialize(pose_message(POSE, at_ns, matrix))
            bag.write("/step/output", POSE, stamp_ns(step), data)
    export(capsys, tmp_path / "outputs", tmp_path / "a.tum")
    assert np.loadtxt(tmp_path / "a.tum")[:, :2].tolist() == [[1.7e9, 3], [1.7e9 + 0.1, 2]]


def test_a_real_bags_poses_are_those_that_rosbags_reads_and_can_be_scored(data, tmp_path, capsys):
    bag = data / "bags/nav2_turtlebot.mcap"
    assert "/amcl_pose, /odom" in reeds(capsys, "export", bag, tmp_path / "a.tum")[2]
    with AnyReader([bag]) as reader:
        odometry = [each for each in reader.connections if each.topic == "/odom"]
        poses = [reader.deserialize(raw, c.msgtype) for c, _, raw in reader.messages(odometry)]
    for name in ("a.tum", "a.kitti"):
        export(capsys, bag, tmp_path / name, "--stream", "/odom")
        files = ["--truth", tmp_path / name, "--estimate", tmp_path / name]
        result = json.loads(reeds(capsys, "score", "odometry", *files, "--json")[1])
        assert result["frames_scored"] == len(poses)
    rows, matrices = np.loadtxt(tmp_path / "a.tum"), np.loadtxt(tmp_path / "a.kitti")
    assert rows[:, 1].tolist() == [each.pose.pose.position.x for each in poses]
    yaws = [2 * np.arctan2(e.pose.pose.orientation.z, e.pose.pose.orientation.w) for e in poses]
    assert matrices[:, 4] == pytest.approx(np.sin(yaws), abs=1e-6)
    assert np.sin(2 * np.arctan2(rows[:, 6], rows[:, 7])) == pytest.approx(np.sin(yaws), abs=1e-6)
