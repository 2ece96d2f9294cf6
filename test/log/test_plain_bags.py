import hashlib
import json
import random
import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import zstandard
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
    *["velodyne_vlp16_packets", "split_mcap_no_metadata", "zstd_file_mcap", "zstd_file_sqlite"],
    *["split_sqlite_zstd_file_no_metadata", "split_sqlite_zstd_message_no_metadata"],
]
NOT_ROS = "foxglove_json_images.mcap"


def test_no_bag_is_left_out(data):
    cases = json.loads((data / "bags/expected.json").read_text())["cases"]
    listed = {case["name"] for case in cases if "topics" in case["figures"]}
    present = {path.name for path in (data / "bags").iterdir()} - {"expected.json"}
    assert listed == present == {*ROS1, *ROS2, NOT_ROS}


@pytest.mark.parametrize("name", ROS1 + ROS2)
def test_real_bags_give_their_reference_figures(data, capsys, name):
    cases = json.loads((data / "bags/expected.json").read_text())["cases"]
    figures = next(case for case in cases if case["name"] == name)["figures"]
    topics = figures["topics"]
    code, out, _ = reeds(capsys, "verify", data / "bags" / name)
    assert (code, f" {figures['messages']} messages" in out) == (0, True)
    streams = json.loads(reeds(capsys, "info", data / "bags" / name, "--json")[1])["streams"]
    assert {t: s["messages"] for t, s in streams.items()} == {
        t: s["count"] for t, s in topics.items()
    }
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
            stored = sorted((m.stamp_ns, m.ros1_data or bytes(m.data)) for m in own)
            joined = b"".join(payload for _, payload in stored)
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


def test_ros1_chunks_that_overlap_in_time_are_read_once(data):
    path, process = data / "bags/ros1_slam_gt_orb_sptam.bag", psutil.Process()
    with open_run(path) as run:
        messages = run.messages()
        next(messages)  # which imports what converts it
        before = process.io_counters().read_chars
        assert len(list(islice(messages, 3000))) == 3000
        assert process.io_counters().read_chars - before < path.stat().st_size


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
        (NOT_ROS, "is not ROS 2 data: /image/compressed holds json"),
        ("../bags", "are not parts of one bag"),
        ("expected.json", "is not a bag"),
        ("../camera_kitti_06", "neither a run nor a bag"),
    ],
)
def test_what_is_not_read_is_explained(data, capsys, name, message):
    code, out, err = reeds(capsys, "info", data / "bags" / name)
    assert (code, out) == (1, "")
    assert name in err
    assert message in err


def test_a_folder_of_runs_is_answered_with_the_name_of_one(tmp_path, capsys):
    (tmp_path / "harbour").mkdir()
    (tmp_path / "harbour/run.yaml").touch()
    code, _, err = reeds(capsys, "info", tmp_path)
    assert code == 1
    assert "name one of the runs in it, such as harbour" in err


def write_ros2(path, storage, rows, store=None, compression=None):
    store = store or get_typestore(Stores.ROS2_JAZZY)
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, type_name, stamp_ns, data in rows:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=store)
            writer.write(connections[topic], stamp_ns, data)
    return path


NOTES = [(f"/{'ba'[n % 2]}", TEXT, 1000 + n // 4, text(f"note {n}")) for n in range(40)]


def write_notes(folder, kind):
    if kind.endswith(".zstd"):
        file = write_notes(folder, kind.removesuffix(".zstd"))
        packed = zstandard.ZstdCompressor(write_checksum=True).compress(file.read_bytes())
        (folder / f"{file.name}.zstd").write_bytes(packed)
        return folder / f"{file.name}.zstd"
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


KINDS = ["SQLITE3", "ros1", "NONE", "ZSTD", "LZ4", "unchunked", "SQLITE3.zstd", "NONE.zstd"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_storage_gives_the_same_order(tmp_path, kind):
    expected = sorted(((ns, topic, data) for topic, _, ns, data in NOTES), key=lambda row: row[:2])
    with open_run(write_notes(tmp_path, kind)) as run:
        assert contents(run.messages()) == expected
        assert contents(run.messages(None, 1002, 1003)) == expected[8:16]
        assert contents(run.messages([])) == []
        assert verify_run(run) == []


@pytest.mark.parametrize("lacking", ["schemas", "channels", "counts"])
def test_a_summary_may_leave_out_what_the_format_lets_it(tmp_path, lacking):
    with (tmp_path / "notes.mcap").open("wb") as file:
        repeats = {f"repeat_{each}": each != lacking for each in ("schemas", "channels")}
        writer = Writer(file, **repeats)
        writer.start("ros2")
        schema = writer.register_schema(TEXT, "ros2msg", b"string data")
        topics = {topic: writer.register_channel(topic, "cdr", schema) for topic in ("/b", "/a")}
        for topic, _, stamp_ns, data in NOTES:
            writer.add_message(topics[topic], stamp_ns, data, stamp_ns)
        if lacking == "counts":
            writer._Writer__statistics.channel_message_counts.clear()
        writer.finish()
    with open_run(tmp_path / "notes.mcap") as run:
        assert sorted(contents(run.messages())) == sorted((ns, t, data) for t, _, ns, data in NOTES)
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
                # A lone database declares no count.
                assert declared == 40 or run.warnings or kind == "SQLITE3"
        except DataError as error:
            assert error.path == path  # noqa: PT017
        path.write_bytes(good)


@pytest.mark.parametrize("kind", ["SQLITE3", "ros1", "SQLITE3.zstd"])
def test_a_truncated_file_of_any_other_storage_is_refused(tmp_path, kind):
    path = write_notes(tmp_path, kind)
    good = path.read_bytes()
    place = "" if kind.endswith("zstd") else r", byte \d+"
    for size in random.Random(1).sample(range(len(good) - 4), 40):
        path.write_bytes(good[:size])
        with pytest.raises(DataError, match=path.name + place), open_run(path) as run:
            list(run.messages())


@pytest.mark.parametrize("kind", ["NONE", "ZSTD", "unchunked"])
def test_a_killed_recorders_file_is_read_as_far_as_it_goes_and_says_so(tmp_path, caplog, kind):
    path = write_notes(tmp_path, kind)
    good, counts = path.read_bytes(), []
    for size in range(0, len(good), 23):
        for tail in (b"", bytes(100)) if kind != "unchunked" else (b"",):  # as after a power cut
            path.write_bytes(good[:size] + tail)
            caplog.clear()
            try:
                run = open_run(path)
            except DataError:
                assert not counts
                continue
            found = contents(run.messages())
            assert sorted(found) == sorted((ns, t, data) for t, _, ns, data in NOTES[: len(found)])
            assert [fault.path for fault in verify_run(run)] == [path]
            assert f"never closed, or is truncated: {len(found)} messages" in caplog.text
            counts.append(len(found))
    assert counts == sorted(counts)
    assert (counts[0] < 10, counts[-1]) == (True, 40)


def test_a_real_bag_without_its_index_gives_the_same_messages(data, tmp_path):
    whole = data / "bags/nav2_turtlebot.mcap"
    content = whole.read_bytes()
    (tmp_path / "bag").mkdir()
    summary = int.from_bytes(content[-28:-20], "little")
    (tmp_path / "bag/bag_0.mcap").write_bytes(content[:summary])
    (tmp_path / "bag/bag_1.mcap").touch()
    killed, closed = open_run(tmp_path / "bag"), open_run(whole)
    assert contents(killed.messages()) == contents(closed.messages())
    assert (killed.streams, len(killed.warnings), closed.warnings) == (closed.streams, 2, [])


def test_a_folder_with_no_metadata_must_be_one_bag_and_says_what_it_lacks(tmp_path):
    note, folder = write_notes(tmp_path, "NONE"), tmp_path / "bag"
    folder.mkdir()
    for name in ("a_0.mcap", "a_2.mcap", "a_10.mcap"):
        shutil.copy(note, folder / name)
    (folder / "a_10.mcap.zstd").write_bytes(zstandard.compress(note.read_bytes())[:50])
    run = open_run(folder)
    assert (len(list(run.messages())), run.warnings) == (
        120,
        [f"{folder}: the file a_1 is missing"],
    )
    shutil.copy(note, folder / "b_0.mcap")
    with pytest.raises(DataError, match=r"a_0\.mcap and b_0\.mcap are not parts of one bag"):
        open_run(folder)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where temporary files go, and a function that counts those that are open."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    links = Path("/proc/self/fd")
    return folder, lambda: len(
        {p.resolve() for p in links.iterdir() if folder in p.resolve().parents}
    )


@pytest.mark.parametrize("kind", ["SQLITE3", "NONE"])
def test_unpacking_keeps_few_files_with_no_name_and_leaves_none(tmp_path, scratch, kind):
    file, folder = write_notes(tmp_path, kind), tmp_path / "packed"
    folder.mkdir()
    for number in range(5):
        (folder / f"a_{number}{file.suffix}.zstd").write_bytes(
            zstandard.compress(file.read_bytes())
        )
    before = sorted(folder.iterdir())
    with open_run(folder) as run:
        assert (scratch[1](), list(scratch[0].iterdir())) == (2, [])
        assert {message.path for message in run.messages()} == set(before)
        assert verify_run(run) == []
    assert (scratch[1](), sorted(folder.iterdir())) == (0, before)


def test_unpacking_stops_at_half_the_free_room(tmp_path, scratch, monkeypatch):
    path = tmp_path / "large.db3.zstd"
    path.write_bytes(zstandard.compress(b"SQLite format 3\0" + bytes(9 << 20)))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4 << 20))
    with pytest.raises(DataError, match=r"zstd: unpacks to over 2097152 bytes.*TMPDIR"):
        open_run(path)
    assert (scratch[1](), list(scratch[0].iterdir())) == (0, [])


def test_a_database_that_was_recorded_with_a_log_is_unpacked_too(tmp_path):
    file = write_notes(tmp_path, "SQLITE3")
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    (tmp_path / "a.db3.zstd").write_bytes(zstandard.compress(file.read_bytes()))
    assert len(list(open_run(tmp_path / "a.db3.zstd").messages())) == 40


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_what_rosbags_compresses_is_read(tmp_path, storage, mode):
    run = open_run(write_ros2(tmp_path / "bag", storage, NOTES, compression=mode))
    assert sorted(contents(run.messages())) == sorted((ns, t, data) for t, _, ns, data in NOTES)


def test_a_compressed_message_that_is_cut_or_huge_is_named(tmp_path):
    huge = b"\x28\xb5\x2f\xfd\xe0" + (1 << 40).to_bytes(8, "little") + b"\1\0\0"
    rows = [("/cut", TEXT, 1, zstandard.compress(text("words"))[:-3]), ("/huge", TEXT, 2, huge)]
    run = open_run(write_ros2(tmp_path / "bag", "SQLITE3", rows))
    for topic, cause in (("/cut", "cannot be unpacked"), ("/huge", "over the limit")):
        with pytest.raises(DataError, match=rf"{topic} at \d ns: .*{cause}"):
            list(run.messages([topic]))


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
