"""Exports of other programs' bags, with the faults and oddities that those have."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from exports import export, header_ns, read_bag
from foreign_bags import header, make, pose_message, static_transforms, write_bag
from log_fixtures import reeds, stamp_ns
from rosbags.typesys import Stores, get_typestore

from reeds_ros.geometry import Camera
from reeds_ros.log import messages, open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.box_truth import DETECTIONS
from reeds_ros.log.calibration import camera_info

CAMERA = "/cam/image"
POSE = ("/pose", stamp_ns(0), pose_message("geometry_msgs/msg/PoseStamped", 1, np.eye(4)))


def frames(stamps_ns):
    """Each is logged 37 ms after the time of its number."""
    layout = (48, 64, "mono8", 0, 64, np.full(64 * 48, 90, np.uint8))
    return [
        (CAMERA, stamp_ns(n) + 37_000_000, make("sensor_msgs/Image", header(ns, "cam"), *layout))
        for n, ns in enumerate(stamps_ns)
    ]


def info(topic, width, height):
    camera = replace(Camera("cam", width, height), k=(100.0, 0, 32.0, 0, 100.0, 24.0, 0, 0, 1.0))
    return topic, stamp_ns(0), (messages.CAMERA_INFO, camera_info(camera, stamp_ns(0)))


FRAMES = frames(map(stamp_ns, range(6)))


def test_a_type_that_the_bag_does_not_define_goes_only_where_its_bytes_fit(tmp_path, capsys):
    humble, kind = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/Range"
    data = humble.serialize_cdr(humble.types[kind](header(1), 0, 1.0, 0.0, 5.0, 2.0), kind)
    rows = [POSE, ("/range", stamp_ns(0), (kind, bytes(data)))]
    bag = write_bag(tmp_path / "bag", "SQLITE3", rows)
    with closing(sqlite3.connect(bag / "bag.db3")) as database:
        database.execute("DROP TABLE message_definitions")
    assert "do not fit Jazzy's" in export(capsys, bag, tmp_path / "jazzy")
    assert read_bag(tmp_path / "jazzy").keys() == {"/pose"}
    for out, options in (("humble", ["--ros-distro", "humble"]), ("preview.mcap", [])):
        export(capsys, bag, tmp_path / out, *options)
        assert read_bag(tmp_path / out)["/range"][0].range == 2


def test_video_keeps_its_stamps_and_its_log_times(tmp_path, capsys):
    export(capsys, write_bag(tmp_path / "bag", "MCAP", FRAMES), tmp_path / "video.mcap")
    export(capsys, tmp_path / "video.mcap", tmp_path / "out")
    assert [*map(header_ns, read_bag(tmp_path / "out")[CAMERA])] == [*map(stamp_ns, range(6))]
    assert list(open_run(tmp_path / "out").stamps(CAMERA)) == [row[1] for row in FRAMES]


def test_boxes_are_left_out_where_pictures_change_size(tmp_path, capsys):
    boxes = messages.message_class(DETECTIONS)(header(stamp_ns(0), "cam"), [])
    bag = write_bag(tmp_path / "bag", "MCAP", [*FRAMES, ("/boxes", stamp_ns(1), boxes)])
    assert "source's pixels" in export(capsys, bag, tmp_path / "small", "--preset", "32x24@5")
    assert "/boxes" not in read_bag(tmp_path / "small")
    export(capsys, bag, tmp_path / "slow", "--preset", "source@5")
    assert "/boxes" in read_bag(tmp_path / "slow")


@pytest.mark.parametrize(
    "stamps_ns",
    [[0, *map(stamp_ns, range(1, 40))], [stamp_ns(n - 30 * (n >= 20)) for n in range(40)]],
    ids=["first is zero", "step back"],
)
def test_frames_whose_stamps_jump_go_by_log_time(tmp_path, capsys, stamps_ns):
    bag = write_bag(tmp_path / "bag", "MCAP", frames(stamps_ns))
    assert "go by log time" in export(capsys, bag, tmp_path / "a.mp4")
    with av.open(tmp_path / "a.mp4") as file:
        assert [frame.time for frame in file.decode()] == pytest.approx(np.arange(40) / 10)
    export(capsys, bag, tmp_path / "out", "--preset", "source@2")
    assert [*map(header_ns, read_bag(tmp_path / "out")[CAMERA])] == stamps_ns[::5]


@pytest.mark.parametrize("fault", ["size", "quaternion", "loop"])
def test_a_bad_calibration_is_named_and_blocks_nothing(tmp_path, capsys, fault):
    static = static_transforms(("cam" if fault == "loop" else "base_link", "cam", np.eye(4)))
    static.transforms[0].transform.rotation.w = float(fault != "quaternion")
    camera = info("/cam/camera_info", 128 if fault == "size" else 64, 48)
    bag = write_bag(
        tmp_path / "bag", "MCAP", [*FRAMES, camera, ("/tf_static", stamp_ns(0), static)]
    )
    assert "6 frames" in export(capsys, bag, tmp_path / "a.mp4")
    cause = {"size": "128x48, not 64x48", "quaternion": "is invalid", "loop": "form a loop"}[fault]
    assert cause in export(capsys, bag, tmp_path / "a.mcap")
    sound = "/tf_static" if fault == "size" else "/cam/camera_info"
    assert read_bag(tmp_path / "a.mcap").keys() == {CAMERA, sound}


def test_video_of_another_codec_is_left_out_unless_it_is_named(tmp_path, capsys):
    fields = messages.time_message(1), "cam", np.zeros(9, np.uint8), "av1"
    video = messages.message_class(messages.COMPRESSED_VIDEO)(*fields)
    bag = write_bag(tmp_path / "bag", "MCAP", [POSE, ("/video", stamp_ns(0), video)])
    assert "'av1', not h264" in export(capsys, bag, tmp_path / "out")
    assert read_bag(tmp_path / "out").keys() == {"/pose"}
    assert reeds(capsys, "export", bag, tmp_path / "named", "--stream", "/video")[0] == 2


def test_latched_transforms_from_before_the_span_are_merged(tmp_path, capsys):
    with BagWriter(tmp_path / "bag") as bag:
        bag.add_stream("/robot/tf_static", messages.TF_MESSAGE, latched=True)
        for number, link in enumerate([("old", "a"), ("base", "b"), ("new", "a")]):
            data = messages.serialize(static_transforms((*link, np.eye(4))))
            bag.write("/robot/tf_static", messages.TF_MESSAGE, stamp_ns(number), data)
        bag.write("/pose", POSE[2].__msgtype__, stamp_ns(20), messages.serialize(POSE[2]))
    export(capsys, tmp_path / "bag", tmp_path / "out", "--start", 1)
    (held,) = read_bag(tmp_path / "out")["/robot/tf_static"]
    links = {(each.header.frame_id, each.child_frame_id) for each in held.transforms}
    assert links == {("new", "a"), ("base", "b")}


@pytest.mark.parametrize("out", ["out", "out.mcap"])
def test_compressed_depth_is_copied_with_its_camera_info(tmp_path, capsys, out):
    topic = "/depth/image/compressedDepth"
    data = np.r_[np.zeros(12, np.uint8), cv2.imencode(".png", np.ones((8, 8), np.uint16))[1]]
    depth = make("sensor_msgs/CompressedImage", header(1), "16UC1; compressedDepth png", data)
    rows = [(topic, stamp_ns(0), depth), info("/depth/camera_info", 8, 8)]
    export(capsys, write_bag(tmp_path / "bag", "MCAP", rows), tmp_path / out, "--stream", topic)
    copied = read_bag(tmp_path / out)
    assert copied.keys() == {topic, "/depth/camera_info"}
    assert np.array_equal(copied[topic][0].data, data)


def test_a_role_goes_to_the_only_stream_that_fits(tmp_path, capsys):
    bag = write_bag(tmp_path / "bag", "MCAP", [*FRAMES, POSE])
    export(capsys, bag, tmp_path / "out", "--stream", "camera")
    assert read_bag(tmp_path / "out").keys() == {CAMERA}
    code, _, errors = reeds(capsys, "export", bag, tmp_path / "none", "--stream", "lidar")
    assert (code, "no single stream plays the role 'lidar'" in errors) == (2, True)
