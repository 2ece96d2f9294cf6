"""Clouds, turns and poses through `open_run`, and the page that describes them."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from foreign_bags import JAZZY, header, pose_message, write_bag
from log_fixtures import TOPIC, stamp_ns, write_run
from ranging import lidar_packets
from rosbags.rosbag2 import Writer

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.velodyne_messages import scan_message
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import open_run
from reeds_ros.log.array_reader import ArrayReader
from reeds_ros.log.messages import POINT_CLOUD, VELODYNE_SCAN, serialize
from reeds_ros.log.pose_streams import POSE_TYPES
from reeds_ros.recording.captures import Request, import_capture
from reeds_ros.scoring.files import score_files
from reeds_ros.simulation.voyage import write_voyage

PAGE = Path(__file__).parents[2] / "docs/python.md"
FIELDS = [("x", 0, 7, 1), ("_", 4, 2, 4), ("y", 8, 8, 0), ("_", 16, 2, 2), ("rings", 18, 4, 2)]
QUARTER_TURN = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1.0]])


def test_the_pages_examples_run_without_ros(tmp_path):
    sensors, small = ["camera", "lidar", "radar"], FrameFormat(160, 110, bit_depth=10)
    write_voyage(tmp_path / "voyage", 0.15, 0, sensors, [], frame_format=small, rate_hz=30)
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    last = "import sys; print([name for name in sys.modules if 'rclpy' in name or '_msgs' in name])"
    program = "\nprint('NEXT')\n".join([*examples, last])
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.stderr == ""
    *printed, modules = done.stdout.split("NEXT\n")
    assert len(printed) == 7
    assert all(printed)
    assert modules == "[]\n"


def padded_cloud(order="<", height=2, row_padding=5, fields=FIELDS, row_step=None):
    """Three points a row, each of 24 bytes, with PCL's padding fields. Point n is n, -n, (n, 7)."""
    kind = {"names": ["x", "y", "rings"], "offsets": [0, 8, 18], "itemsize": 24}
    points = np.zeros(
        (height, 3), {**kind, "formats": [f"{order}{f}" for f in ("f4", "f8", "2u2")]}
    )
    points["x"] = points["rings"][..., 0] = np.arange(3 * height).reshape(height, 3)
    points["y"], points["rings"][..., 1] = -points["x"], 7
    rows = np.pad(points.view(np.uint8), ((0, 0), (0, row_padding)))
    described = [JAZZY.types["sensor_msgs/msg/PointField"](*field) for field in fields]
    step = rows.shape[1] if row_step is None else row_step
    layout = (height, 3, described, order == ">", 24, step, rows.ravel(), True)
    return JAZZY.types[POINT_CLOUD](header(5, "lidar"), *layout)


def run_of(tmp_path, *messages):
    rows = [("/topic", 100 + n, message) for n, message in enumerate(messages)]
    return open_run(write_bag(tmp_path / "bag", "MCAP", rows))


@pytest.mark.parametrize(
    "options",
    [{}, {"order": ">"}, {"height": 1}, {"row_padding": 0, "row_step": 0}],
    ids=["padded", "big-endian", "unorganised", "with no row step"],
)
def test_padding_and_byte_order_do_not_change_the_points(tmp_path, options):
    [(cloud, points)] = run_of(tmp_path, padded_cloud(**options)).clouds("/topic")
    assert (cloud.stamp_ns, cloud.frame_id) == (5, "lidar")
    assert points.dtype.names == ("x", "y", "rings")
    assert points.shape == ((3,) if options.get("height") else (2, 3))
    listed = [(x, y, *rings) for x, y, rings in points.ravel().tolist()]
    assert listed == [(n, -n, n, 7) for n in range(points.size)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": [("x", 0, 7, 1), ("x", 8, 8, 1)]}, "have the same name"),
        ({"fields": [("x", 22, 7, 1)]}, "'x' has an unknown type or lies outside"),
        ({"row_step": 80}, "3x2 points has only 154 bytes"),
    ],
)
def test_a_cloud_that_makes_no_sense_is_named(tmp_path, options, message):
    with pytest.raises(DataError, match=rf"/topic at 100 ns.*{message}"):
        list(run_of(tmp_path, padded_cloud(**options)).clouds("/topic"))


def test_an_empty_cloud_needs_no_point_step(tmp_path):
    empty = replace(padded_cloud(height=1), width=0, point_step=0, data=np.zeros(0, np.uint8))
    [(_, points)] = run_of(tmp_path, replace(empty, row_step=0)).clouds("/topic")
    assert (points.shape, points.dtype.names) == ((0,), ("x", "y", "rings"))


def test_a_camera_with_no_messages_gives_no_frames(tmp_path):
    with Writer(tmp_path / "bag", version=9) as bag:
        bag.add_connection("/image", "sensor_msgs/msg/Image", typestore=JAZZY)
    assert list(open_run(tmp_path / "bag").frames("/image")) == []


def test_real_padded_clouds_give_their_reference_point(data):
    cases = json.loads((data / "bags/expected.json").read_text())["cases"]
    case = next(case for case in cases if case["name"] == "ros1_pointcloud2.bag")
    [(topic, expected)] = case["figures"]["topics"].items()
    with open_run(data / "bags" / case["name"]) as run:
        clouds = list(run.clouds(topic))
        assert [c for c, _ in run.clouds(topic, clouds[2][0].stamp_ns)] == [
            c for c, _ in clouds[2:]
        ]
    points, first = clouds[0][1], expected["first_message"]
    assert (len(clouds), len(points)) == (4, first["width"])
    assert list(points[["x", "y", "z"]][0]) == first["first_xyz"]


@pytest.mark.parametrize("kind", ["packets", "<", ">", "real"])
def test_sensor_msgs_py_reads_our_clouds_as_we_do(tmp_path, request, kind):
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import PointCloud2

    if kind == "real":
        run = open_run(request.getfixturevalue("data") / "bags/ros1_pointcloud2.bag")
    elif kind == "packets":
        packets = [packet for packet, _ in lidar_packets(range(9))]
        scan = scan_message("lidar", np.full(9, stamp_ns(0)), packets)
        run = run_of(tmp_path, (VELODYNE_SCAN, scan))
    else:
        run = run_of(tmp_path, padded_cloud(kind))
    [topic] = run.streams
    whole = next(ArrayReader(run.deserialize).read(run.messages())).message()
    theirs = point_cloud2.read_points(deserialize_message(serialize(whole), PointCloud2))
    ours = next(run.clouds(topic))[1].ravel()
    assert len(ours) > 5
    assert np.array_equal(columns(theirs), columns(ours))


def columns(points):
    return np.column_stack([points[name] for name in points.dtype.names])


def test_a_real_lidars_packets_give_the_reference_sweeps(captures, tmp_path):
    path = captures / "velodyne/vls128_strongest.pcap"
    import_capture(path, tmp_path / "run", Request("velodyne"))
    expected = json.loads(path.with_suffix(".expected.json").read_text())["scans"]
    sweeps = [points for _, points in open_run(tmp_path / "run").clouds("lidar")]
    assert [(len(points), points["intensity"].sum(dtype="f8")) for points in sweeps] == [
        (scan["points"], scan["sum_intensity"]) for scan in expected
    ]


def test_a_span_gives_the_turns_that_start_in_it_whole(captures, tmp_path):
    import_capture(
        captures / "navico-halo/halo24_dual_range.pcap.gz", tmp_path / "run", Request("halo")
    )
    run = open_run(tmp_path / "run")
    [topic] = [t for t, s in run.streams.items() if "Spokes" in s.type and s.messages]
    turns = list(run.turns(topic))
    assert sum(len(echoes) for _, echoes in turns) == 32 * run.streams[topic].messages
    first_ns, second_ns = (turn.stamp_ns for turn, _ in turns[:2])
    [(turn, echoes)] = run.turns(topic, first_ns + 1, second_ns)
    assert np.array_equal(echoes, turns[1][1])
    assert (turn.stamp_ns, echoes.shape) == (second_ns, (len(turn.azimuth_rad), 1024))


@pytest.mark.parametrize("type_name", POSE_TYPES)
def test_every_type_of_pose(tmp_path, type_name):
    poses = [pose_message(type_name, ns, QUARTER_TURN, "/map", "/hull") for ns in (9, 7, 8)]
    run = run_of(tmp_path, *poses)
    frame_id = "" if "Pose" in type_name else "hull"
    [(pose, matrix)] = run.poses("topic", 101, 101)
    assert (pose.stamp_ns, pose.frame_id, pose.world_frame_id) == (7, frame_id, "map")
    assert matrix == pytest.approx(QUARTER_TURN)
    path = run.trajectory("/topic")
    assert (path.stamps_ns.tolist(), path.frame_id) == ([7, 8, 9], frame_id)
    assert path.world_from_body == pytest.approx(np.stack([QUARTER_TURN] * 3))


def test_a_broken_pose_is_counted_and_a_change_of_frame_is_named(tmp_path, caplog):
    good, other, broken = (
        pose_message(POSE_TYPES[0], 1, QUARTER_TURN, world) for world in ("map", "odom", "map")
    )
    broken.pose.position.x = np.nan
    run = run_of(tmp_path, good, other, broken)
    with pytest.raises(DataError, match=r"at 101 ns.*'odom', but those before .* 'map'"):
        run.trajectory("/topic")
    assert len(list(run.poses("/topic"))) == 2
    assert len(run_of(tmp_path / "other", broken, good, broken).trajectory("/topic")) == 1
    assert [text.partition(":")[0] for text in caplog.messages] == [
        f"{count} poses of /topic are left out" for count in (1, 2)
    ]


def test_real_trajectories_give_evos_error(data, tmp_path):
    from scipy.spatial.transform import Rotation

    with open_run(data / "bags/ros1_slam_gt_orb_sptam.bag") as run:
        for name in run.streams:
            path = run.trajectory(f"/{name}")
            poses = path.world_from_body
            xyzw = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
            np.savetxt(tmp_path / name, np.c_[path.stamps_ns / 1e9, poses[:, :3, 3], xyzw])
    cases = json.loads((data / "bags/expected.json").read_text())["cases"]
    for topic in ("ORB-SLAM", "S-PTAM"):
        case = next(case for case in cases if case["name"] == f"APE of topic {topic}")
        scores = score_files("odometry", tmp_path / case["inputs"]["gt"], tmp_path / topic)
        expected_m = case["figures"]["translation_m"]["rmse"]
        assert scores["metrics"]["ate_se3_rmse_m"] == pytest.approx(expected_m)


def test_a_role_stands_for_its_topic_and_no_topic_for_the_truth(tmp_path):
    run = open_run(write_run(tmp_path / "run", numbers=range(3), codec="hevc"))
    assert [frame.stamp_ns for frame, _ in run.frames("camera", stamp_ns(2))] == [stamp_ns(2)]
    assert list(run.stamps("camera")) == list(run.stamps(TOPIC))
    assert (len(run.trajectory()), run.trajectory().frame_id) == (2, "base_link")
    for span, number in (((stamp_ns(0) + 1, None), 9), ((None, stamp_ns(0)), 0)):
        assert [pose.stamp_ns for pose, _ in run.poses(None, *span)] == [stamp_ns(number)]


def test_the_wrong_kind_of_stream_is_explained(tmp_path):
    run = run_of(tmp_path, pose_message(POSE_TYPES[0], 1, QUARTER_TURN))
    for read in (run.clouds, run.turns, run.frames):
        with pytest.raises(UsageError, match="PoseStamped, which is not a"):
            read("/topic")
    with pytest.raises(UsageError, match=r"no true poses.*/topic"):
        run.poses()
