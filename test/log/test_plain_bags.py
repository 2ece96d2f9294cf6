import hashlib
import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
from log_fixtures import TEXT, TOPIC, calibration, contents, flip, reeds, text
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.log.calibration import camera_info
from reeds_ros.log.messages import CAMERA_INFO, IMAGE, deserialize, header_message, nanoseconds
from reeds_ros.log.verify import verify_run

ROS1 = [
    "ros1_husky_gps_imu_odom.bag",
    "ros1_pointcloud2.bag",
    "ros1_slam_gt_orb_sptam.bag",
    "ros1_turtles_bz2.bag",
]
ROS2 = [
    *["nav2_turtlebot.mcap", "split_mcap", "talker_mcap", "service_events_mcap", "empty_sqlite"],
    *["tf_example", "imu_pose_sqlite", "talker_sqlite", "tiny_images_sqlite"],
    "velodyne_vlp16_packets",
]


@pytest.mark.parametrize("name", ROS1 + ROS2)
def test_real_bags_give_their_reference_figures(data, name):
    cases = json.loads((data / "bags/expected.json").read_text())["cases"]
    topics = next(case for case in cases if case["name"] == name)["figures"]["topics"]
    with open_run(data / "bags" / name) as run:
        assert (run.revision, run.calibration_hash, run.roles) == (None, None, {})
        messages = list(run.messages())
        keys = [(message.stamp_ns, message.topic) for message in messages]
        assert keys == sorted(keys)
        assert len(messages) == sum(topic["count"] for topic in topics.values())
        for topic, expected in topics.items():
            stream, own = run.streams[topic], [m for m in messages if m.topic == topic]
            assert (stream.type, stream.messages) == (expected["type"], expected["count"])
            assert list(run.stamps(topic)) == [message.stamp_ns for message in own]
            if not own:
                continue
            assert stream.start_ns == expected["first_log_ns"]
            assert stream.end_ns == expected["last_log_ns"]
            middle_ns = own[len(own) // 2].stamp_ns
            assert next(run.messages([topic], middle_ns, middle_ns)).stamp_ns == middle_ns
            if name in ROS2:
                joined = b"".join(row[2] for row in sorted(contents(own)))
                assert hashlib.sha256(joined).hexdigest() == expected["payload_sha256"]
            if first := expected.get("first_message"):
                header = run.deserialize(own[0]).header
                assert nanoseconds(header.stamp) == first["stamp_ns"]
                assert header.frame_id == first["frame_id"]


def test_ros1_messages_become_cdr_that_rclpy_reads(data):
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import Imu

    cases = json.loads((data / "bags/expected.json").read_text())["cases"]
    topics = next(case for case in cases if case["name"] == ROS1[0])["figures"]["topics"]
    with open_run(data / "bags" / ROS1[0]) as run:
        a = deserialize_message(
            bytes(next(run.messages(["/imu/data"])).data), Imu
        ).linear_acceleration
    assert [a.x, a.y, a.z] == topics["/imu/data"]["first_message"]["linear_acceleration"]


def test_real_images_transforms_and_undefined_types(data):
    images = open_run(data / "bags/tiny_images_sqlite")
    assert [pixels.shape[:2] for _, pixels in images.frames("/image")] == [(2, 2)] * 3
    tree = open_run(data / "bags/nav2_turtlebot.mcap").calibration
    assert tree.transform("base_link", "rplidar_link")[2, 3] > 0.1
    lidar = open_run(data / "bags/velodyne_vlp16_packets")
    assert lidar.deserialize(next(lidar.messages())).packets[0].data[:2].tobytes() == b"\xff\xee"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("foxglove_json_images.mcap", "is not ROS 2 data: /image/compressed holds json"),
        ("zstd_file_mcap", "ros2 bag convert"),
        ("zstd_file_sqlite/part_0.db3.zstd", "ros2 bag convert"),
        ("split_sqlite_zstd_message_no_metadata/message_compression_0.db3", "ros2 bag convert"),
        ("split_mcap_no_metadata", "metadata.yaml is missing"),
        ("expected.json", "is not a bag"),
        ("../camera_kitti_06", "neither a run nor a bag"),
    ],
)
def test_what_is_not_read_is_explained(data, capsys, name, message):
    code, out, err = reeds(capsys, "info", data / "bags" / name)
    assert (code, out) == (1, "")
    assert name in err
    assert message in err


def write_ros2(path, storage, rows, store=None):
    store = store or get_typestore(Stores.ROS2_JAZZY)
    with rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage]) as writer:
        connections = {}
        for topic, type_name, stamp_ns, data in rows:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=store)
            writer.write(connections[topic], stamp_ns, data)
    return path


NOTES = [(f"/{'ba'[n % 2]}", TEXT, 1000 + n // 4, text(f"note {n}")) for n in range(40)]


def write_notes(folder, kind):
    if kind == "SQLITE3":
        return next(write_ros2(folder / "bag", kind, NOTES).glob("*.db3"))
    if kind == "ros1":
        store = get_typestore(Stores.ROS1_NOETIC)
        with rosbag1.Writer(folder / "notes.bag") as writer:
            topics = {t: writer.add_connection(t, TEXT, typestore=store) for t in ("/b", "/a")}
            for topic, _, stamp_ns, data in NOTES:
                writer.write(topics[topic], stamp_ns, store.cdr_to_ros1(data, TEXT))
        return folder / "notes.bag"
    with (folder / "notes.mcap").open("wb") as file:
        chunked = kind != "unchunked"
        compression = CompressionType[kind if chunked else "NONE"]
        writer = Writer(file, chunk_size=300, compression=compression, use_chunking=chunked)
        writer.start("ros2")
        schema = writer.register_schema(TEXT, "ros2msg", b"string data")
        topics = {topic: writer.register_channel(topic, "cdr", schema) for topic in ("/b", "/a")}
        for topic, _, stamp_ns, data in NOTES:
            writer.add_message(topics[topic], stamp_ns, data, stamp_ns)
        writer.finish()
    return folder / "notes.mcap"


KINDS = ["SQLITE3", "ros1", "NONE", "ZSTD", "LZ4"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_storage_gives_the_same_order(tmp_path, kind):
    expected = sorted(((ns, topic, data) for topic, _, ns, data in NOTES), key=lambda row: row[:2])
    with open_run(write_notes(tmp_path, kind)) as run:
        assert contents(run.messages()) == expected
        assert contents(run.messages(None, 1002, 1003)) == expected[8:16]
        assert contents(run.messages([])) == []
        assert verify_run(run) == []


@pytest.mark.parametrize("kind", KINDS)
def test_damage_never_loses_a_message_in_silence(tmp_path, kind):
    path, dice = write_notes(tmp_path, kind), random.Random(1)
    good = path.read_bytes()
    # Padding is most of these files.
    offsets = [offset for offset in range(len(good)) if good[offset : offset + 8].strip(b"\0 ")]
    for offset in dice.sample(offsets, 150):
        flip(path, offset, dice.choice([1, 0x40, 0xFF]))
        try:
            with open_run(path) as run:
                declared = sum(stream.messages for stream in run.streams.values())
                assert len(list(run.messages())) == declared
                assert declared == 40 or kind == "SQLITE3"  # a lone database declares no count
        except DataError as error:
            assert error.path == path  # noqa: PT017
        path.write_bytes(good)
    for size in dice.sample(range(len(good)), 40):
        path.write_bytes(good[:size])
        with pytest.raises(DataError, match=rf"{path.name}, byte \d+"), open_run(path) as run:
            list(run.messages())


def test_a_file_with_no_index_says_how_to_get_one(tmp_path):
    with pytest.raises(DataError, match="mcap recover"):
        open_run(write_notes(tmp_path, "unchunked"))


def test_a_folder_must_hold_what_it_declares(tmp_path):
    folder = write_ros2(tmp_path / "bag", "SQLITE3", NOTES)
    [fewer] = write_ros2(tmp_path / "fewer", "SQLITE3", NOTES[:-1]).glob("*.db3")
    shutil.copy(fewer, folder / "bag.db3")
    with pytest.raises(DataError, match=r"metadata\.yaml, /a: declares 20 messages, but .* 19"):
        open_run(folder)
    (folder / "bag.db3").unlink()
    with pytest.raises(DataError, match=r"bag\.db3: the file is missing"):
        open_run(folder)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("type_name", ["boat_msgs/msg/Oar", "sensor_msgs/msg/Range"])
def test_the_bags_own_definition_holds(tmp_path, storage, type_name):
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg("float32 length_m", type_name))
    data = store.serialize_cdr(store.types[type_name](2.5), type_name)
    run = open_run(write_ros2(tmp_path / "bag", storage, [("/oar", type_name, 1, data)], store))
    assert run.deserialize(next(run.messages())).length_m == 2.5


def test_calibration_follows_region_of_interest_and_binning(tmp_path):
    store = get_typestore(Stores.ROS2_JAZZY)
    info = deserialize(camera_info(calibration().cameras[TOPIC], 1), CAMERA_INFO)
    roi = replace(info.roi, x_offset=8, y_offset=4, width=40, height=20)
    info = replace(info, binning_x=2, binning_y=2, roi=roi)
    image = store.types[IMAGE](header_message(1, ""), 10, 20, "mono8", 0, 20, np.zeros(200, "u1"))
    rows = [
        (topic, each.__msgtype__, 1, store.serialize_cdr(each, each.__msgtype__))
        for topic, each in (("/bow/camera_info", info), (TOPIC, image), ("/aft/image", image))
    ]
    [(topic, camera)] = open_run(
        write_ros2(tmp_path / "bag", "MCAP", rows)
    ).calibration.cameras.items()
    assert (topic, camera.width, camera.height) == (TOPIC, 20, 10)
    assert (camera.k[0], camera.k[2], camera.k[5]) == (25, 11.5, 9.5)
