import hashlib
import os
import shutil

import numpy as np
import pytest
import yaml
from log_fixtures import (
    FORMAT,
    TEXT,
    TOPIC,
    calibration,
    contents,
    samples,
    stamp_ns,
    text,
    write_run,
)
from mcap.reader import make_reader
from mcap.records import Message as McapMessage
from mcap.stream_reader import StreamReader
from rosbags.highlevel import AnyReader

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import SEGMENT_CHUNKS, BagWriter
from reeds_ros.log.messages import ENCODED_FRAME
from reeds_ros.log.run_writer import create_run
from reeds_ros.log.verify import verify_run


@pytest.fixture(scope="module")
def split_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("split") / "run"
    return write_run(path, numbers=range(30), codec="hevc", segment_bytes=10_000)


def segments(run):
    return sorted((run / "bags/bow_image").glob("*.mcap"))


def information(folder):
    return yaml.safe_load((folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]


def shape(value):
    """The keys in order, and the types of the values."""
    if isinstance(value, dict):
        return [(key, shape(each)) for key, each in value.items()]
    return [shape(value[0])] if isinstance(value, list) else type(value)


def test_rosbags_reads_every_message_and_agrees_on_the_type_hashes(split_run):
    folder = split_run / "bags/bow_image"
    with AnyReader([folder]) as reader:
        rows = [
            (c.topic, ns, reader.deserialize(raw, c.msgtype)) for c, ns, raw in reader.messages()
        ]
    assert len(rows) == information(folder)["message_count"] == 30 + 2 * len(segments(split_run))
    frames = [(ns, message.sequence) for topic, ns, message in rows if topic == TOPIC]
    assert frames == [(stamp_ns(number), number) for number in range(30)]


def test_mcap_reads_by_index_and_as_a_stream_with_every_checksum_set(split_run):
    for path in segments(split_run):
        ours = sorted(contents(open_run(path).messages()))
        with path.open("rb") as file:
            rows = make_reader(file, validate_crcs=True).iter_messages()
            assert sorted((m.log_time, c.topic, m.data) for _, c, m in rows) == ours
        with path.open("rb") as file:
            records = list(StreamReader(file, validate_crcs=True).records)
        assert sum(isinstance(record, McapMessage) for record in records) == len(ours)
        with path.open("rb") as file:
            records = list(StreamReader(file, emit_chunks=True).records)
        crcs = [v for record in records for key, v in vars(record).items() if key.endswith("crc")]
        assert len(crcs) >= 3
        assert all(crcs)


def test_metadata_agrees_field_by_field_with_a_real_version_9_bag(split_run, data):
    real, ours = (
        information(data / "bags/zstd_file_mcap"),
        information(split_run / "bags/bow_image"),
    )
    assert all(isinstance(value, str) for value in ours["custom_data"].values())
    assert shape({**ours, "custom_data": None}) == shape(real)
    assert (ours["version"], ours["storage_identifier"]) == (9, "mcap")

    def qos(described, topic):
        topics = (each["topic_metadata"] for each in described["topics_with_message_count"])
        [profile] = next(each for each in topics if each["name"] == topic)["offered_qos_profiles"]
        return {key: value for key, value in profile.items() if key not in ("history", "depth")}

    assert qos(ours, TOPIC) == qos(real, "/events/write_split")
    assert qos(ours, "/tf_static")["durability"] == qos(real, "/rosout")["durability"]


def test_channels_and_metadata_records_are_as_rosbag2_writes_them(split_run, data):
    import zstandard

    with zstandard.open(data / "bags/zstd_file_mcap/part_0.mcap.zstd") as file:
        real = {type(record).__name__: record for record in StreamReader(file).records}
    with segments(split_run)[0].open("rb") as file:
        ours = {type(record).__name__: record for record in StreamReader(file).records}
    assert ours.keys() == real.keys()
    assert ours["Header"].profile == real["Header"].profile
    assert ours["Schema"].encoding == real["Schema"].encoding
    assert ours["Channel"].metadata.keys() == real["Channel"].metadata.keys()
    for name, key in (("Channel", "offered_qos_profiles"), ("Metadata", "serialized_metadata")):
        mine, theirs = (yaml.safe_load(each[name].metadata[key]) for each in (ours, real))
        assert shape(mine) == shape(theirs)


def test_metadata_gives_each_files_own_span_and_count(split_run):
    folder = split_run / "bags/bow_image"
    for file in information(folder)["files"]:
        alone = open_run(folder / file["path"])
        assert file["starting_time"]["nanoseconds_since_epoch"] == alone.start_ns
        assert file["duration"]["nanoseconds"] == alone.end_ns - alone.start_ns
        assert file["message_count"] == sum(stream.messages for stream in alone.streams.values())


def test_every_segment_opens_alone(split_run, tmp_path):
    assert len(segments(split_run)) >= 3
    seen = []
    for path in segments(split_run):
        alone = open_run(shutil.copy(path, tmp_path))
        assert alone.calibration.cameras == calibration().cameras
        np.testing.assert_allclose(
            alone.calibration.transform("base_link", "bow_optical"),
            calibration().transforms[0].parent_from_child,
            atol=1e-12,
        )
        for frame, pixels in alone.frames(TOPIC):
            assert np.array_equal(pixels >> 6, samples(frame.sequence))
            seen.append(frame.sequence)
    assert sorted(seen) == list(range(30))


def test_neither_segments_nor_codec_change_counts_or_ids(split_run, tmp_path):
    split, whole = open_run(split_run), open_run(write_run(tmp_path / "run", numbers=range(30)))
    assert (split.revision, split.id, split.streams) == (whole.revision, whole.id, whole.streams)
    assert list(split.stamps("/tf_static")) == [stamp_ns(0)]
    assert len(list(split.messages(["/bow/camera_info"]))) == 1
    assert verify_run(split) == []


def test_one_sample_or_one_stamp_changes_the_revision(tmp_path):
    def revision(name, stamp, change):
        with create_run(tmp_path / name, calibration=calibration()) as writer:
            pixels = samples(0)
            pixels[47, 63] ^= change
            writer.camera(TOPIC, FORMAT, "ffv1").write(stamp, pixels)
        return open_run(tmp_path / name).revision

    assert revision("a", 5, 0) == revision("b", 5, 0)
    assert len({revision("c", 5, 0), revision("d", 6, 0), revision("e", 5, 1)}) == 3


def test_ids_follow_the_documented_recipe(tmp_path):
    import xxhash

    def short_hash(line):
        return hashlib.sha256(f"{line}\n".encode()).hexdigest()[:32]

    with create_run(tmp_path / "run") as writer:
        writer.bag("notes").write("/notes", TEXT, 7, text("hi"))
        writer.bag("notes").write("/notes", TEXT, 9, text("there"))
    link = bytes(16)
    for stamp, data in ((7, text("hi")), (9, text("there"))):
        head = stamp.to_bytes(8, "little") + len(data).to_bytes(8, "little")
        link = xxhash.xxh3_128_digest(link + head + data)
    content_id = short_hash(f"/notes {TEXT} 2 {link.hex()}")
    assert open_run(tmp_path / "run").revision == short_hash(content_id)


@pytest.mark.parametrize("period_ns", [11_000_000, 330_000_000, 490_000_000, 900_000_000])
def test_key_frames_are_at_most_a_second_apart(tmp_path, period_ns):
    count = 2_500_000_000 // period_ns + 1
    with create_run(tmp_path / "run", calibration=calibration()) as writer:
        camera = writer.camera(TOPIC, FORMAT, "hevc")
        for number in range(count):
            camera.write(number * period_ns, samples(0))
    keys = [f.stamp_ns for f, _ in open_run(tmp_path / "run").frames(TOPIC) if f.key_frame]
    assert keys[0] == 0
    assert np.diff([*keys, (count - 1) * period_ns]).max() <= 10**9


def test_gaps_are_counted_and_do_not_move_the_rate(tmp_path):
    with create_run(tmp_path / "run", calibration=calibration()) as writer:
        camera = writer.camera(TOPIC, FORMAT)
        camera.write(stamp_ns(0), samples(0))
        camera.write_gap((stamp_ns(1), stamp_ns(4)), 4, "queue full")
        camera.write(stamp_ns(5), samples(0))
        camera.write(stamp_ns(8), samples(0), sequence=8)
        camera.write_gap((stamp_ns(9), stamp_ns(9)), 1, "unplugged")
    run = open_run(tmp_path / "run")
    stream = run.streams[TOPIC]
    assert (stream.messages, stream.lost, stream.rate_hz) == (3, 7, 10)
    gaps = [run.deserialize(message) for message in run.messages(["/gaps"])]
    assert [(gap.count, gap.cause) for gap in gaps] == [
        (4, "queue full"),
        (2, "skipped sequence numbers"),
        (1, "unplugged"),
    ]
    assert [frame.sequence for frame, _ in run.frames(TOPIC)] == [0, 5, 8]
    assert verify_run(run) == []


def test_an_unrecorded_pause_and_jitter_do_not_move_the_rate(tmp_path):
    jitter = np.random.default_rng(0).integers(0, 10**7, 200)
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/once", TEXT, 1, text(""))
        for number in [*range(100), *range(5000, 5100)]:
            bag.write("/notes", TEXT, stamp_ns(number) + jitter[number % 200], text(""))
    for path in (tmp_path / "bag", tmp_path / "bag/segment_0.mcap"):
        assert open_run(path).streams["/notes"].rate_hz == pytest.approx(10, rel=2e-3)
        assert open_run(path).streams["/once"].rate_hz is None


def test_a_long_quiet_stream_is_split_too(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for second in range(2 * SEGMENT_CHUNKS + 10):
            bag.write("/notes", TEXT, second * 10**9, text(""))
    assert len(list((tmp_path / "bag").glob("*.mcap"))) == 3


def test_an_empty_bag_is_valid(tmp_path):
    BagWriter(tmp_path / "bag").close()
    run = open_run(tmp_path / "bag")
    assert (run.streams, list(run.messages()), verify_run(run)) == ({}, [], [])
    with AnyReader([tmp_path / "bag"]) as reader:
        assert reader.message_count == 0


def test_short_writes_are_continued(tmp_path, monkeypatch):
    whole = write_run(tmp_path / "whole", numbers=range(3))
    monkeypatch.setattr(os, "writev", lambda fd, parts: os.write(fd, b"".join(parts)[:77]))
    short = write_run(tmp_path / "short", numbers=range(3))
    assert segments(short)[0].read_bytes() == segments(whole)[0].read_bytes()


def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(os, "writev", full)
    with pytest.raises(DataError, match=r"segment_0\.mcap, byte 0: .*No space left"):
        write_run(tmp_path / "run")
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_run_leaves_nothing(tmp_path):
    def numbers():
        yield 0
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_run(tmp_path / "run", numbers=numbers())
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    for name in ("taken", "link"):
        for create in (write_run, BagWriter):
            with pytest.raises(UsageError, match=f"{name} already exists"):
                create(tmp_path / name)


def test_misuse_is_refused_and_leaves_the_run_whole(tmp_path):
    with create_run(tmp_path / "run", calibration=calibration()) as writer:
        camera, bag = writer.camera(TOPIC, FORMAT), writer.bag("notes")
        camera.write(10, samples(0))
        bag.write("/notes", TEXT, 10, text(""))
        for message, misuse in {
            "never decrease": lambda: camera.write(9, samples(0)),
            "comes after frame 0": lambda: camera.write(11, samples(0), sequence=0),
            "-1 ns is outside": lambda: bag.write("/notes", TEXT, -1, text("")),
            f"holds {TEXT}": lambda: bag.write("/notes", "std_msgs/msg/Bool", 11, b""),
            "needs its own bag": lambda: camera.bag.add_stream("/stern/image", ENCODED_FRAME),
            "count above zero": lambda: camera.write_gap((1, 2), 0, ""),
            "cannot name a bag": lambda: writer.bag("../outside"),
            "did you mean '/bow/image'": lambda: writer.camera("/bow/imgae", FORMAT),
            "calibrated at 64x48": lambda: writer.camera(TOPIC, FrameFormat(32, 32)),
        }.items():
            with pytest.raises(UsageError, match=message):
                misuse()
    assert verify_run(open_run(tmp_path / "run")) == []
    with pytest.raises(UsageError, match="is closed"):
        bag.write("/notes", TEXT, 12, text(""))
