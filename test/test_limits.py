"""The limits of docs/limits.md, each tried in a process with capped memory and CPU time."""

import bz2
import json
import os
import struct
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import lz4.frame
import numpy as np
import oversized
import pytest
import small_runs
from capped import capped_calls, reeds
from foreign_bags import header, make
from log_fixtures import TEXT, TOPIC, text, write_run
from mcap.writer import IndexType
from oversized import CDR, NEXT_TYPE, aliases, mcap, mcap_of_zeros, nested, nested_types, zstd_zeros
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from reeds_ros.annotation import classes
from reeds_ros.annotation.exchange.reading import read_label_file
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.log import documents, open_run
from reeds_ros.log.camera_files import read_camera_file
from reeds_ros.log.manifest import read_manifest
from reeds_ros.log.messages import POINT_CLOUD, RADAR_SCAN, definition, serialize
from reeds_ros.log.run_files import read_calibration
from reeds_ros.log.streams import sampled_rate_hz
from reeds_ros.replay.programs.description import read_program
from reeds_ros.scoring.stored_results import read_result
from reeds_ros.service.settings import SETTINGS_FILE, Home
from reeds_ros.submission.manifest import parse_manifest
from reeds_ros.truth import MapKind, read_truth, text_files
from reeds_ros.truth.map_files import read_map_file
from reeds_ros.truth.store import INDEX
from reeds_ros.truth.text_files import read_json

GIB = 1 << 30
ENDLESS = Path("/dev/zero")
TOO_DEEP = "nested too deeply; the limit is 100 levels"
PAST_FRAMES = [(32_769, 2), (16_386, 16_384), (32_000, 32_000), (65_500, 65_500)]
FOLDER, FILE = object(), object()
# For each kind of file: its name, and the call that reads it.
WRITTEN = {
    "rig": ("rig.yaml", read_rig, FILE),
    "program": ("program.yaml", read_program, FILE, {}),
    "classes": ("classes.yaml", classes._read, FILE),
    "settings": (SETTINGS_FILE, Home.open, FOLDER),
}
YAML = WRITTEN | {
    "camera": ("camera.yaml", read_camera_file, FILE, "optical"),
    "run": ("run.yaml", reeds, "info", FOLDER),
    "metadata": ("metadata.yaml", reeds, "info", FOLDER),
    "calibration": ("calibration.yaml", read_calibration, FOLDER),
}
JSON = {
    "content": ("content.json", read_manifest, FOLDER),
    "truth": (INDEX, read_truth, FOLDER),
    "labels": ("labels.json", read_label_file, FILE, None, {}, [], "ann"),
    "result": ("result.json", read_result, FOLDER),
    "coco": ("coco.json", reeds, "score", "detection_2d", "--truth", FILE, "--estimate", FILE),
}


@pytest.fixture(scope="module")
def call():
    commands = [f"reeds_ros.cli.{name}_command" for name in ("info", "verify", "import", "score")]
    with capped_calls("test_limits", *commands) as call:
        yield call


def assert_refused(outcome, *words):
    assert outcome.kind == "refused", outcome.text
    for word in words:
        assert str(word) in outcome.text


def assert_done(outcome, word=""):
    assert outcome.kind == "done", outcome.text
    assert word in outcome.text


def read(call, kind, folder, content, **caps):
    """`content` is a text, or the size of a file of zeros."""
    name, *words = (YAML | JSON)[kind]
    with (path := folder / name).open("w") as file:
        file.write(content) if isinstance(content, str) else file.truncate(content)
    named = [path if word is FILE else folder if word is FOLDER else word for word in words]
    outcome = call(*named, **caps)
    assert_refused(outcome, path)
    return outcome.text


@pytest.mark.parametrize("kind", [*YAML, *JSON])
def test_nesting_is_refused_past_100_levels(call, tmp_path, kind):
    assert "nest" not in read(call, kind, tmp_path, nested(100)).replace(str(tmp_path), "")
    said = read(call, kind, tmp_path, nested(101))
    assert TOO_DEEP in said
    assert "line 2" in said
    assert ", line 2" in read(call, kind, tmp_path, '{"a":\n' + '{"a": ' * 40_000)


def test_brackets_in_a_json_text_are_no_nesting(call, tmp_path):
    (path := tmp_path / "a.json").write_text('["\\\\", "å\\"' + "[" * 3_000_000 + '", []]')
    assert_done(call(read_json, path))


@pytest.mark.parametrize("kind", YAML)
def test_aliases_count_as_what_they_stand_for(call, tmp_path, kind):
    long_text = f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 2000}]"
    for content in (aliases(30), aliases(30, merged=True), "a: &a [*a]", long_text):
        said = read(call, kind, tmp_path, content)
        assert "values, once its aliases are expanded" in said
        assert ", line " in said


def test_a_submissions_manifest_has_the_limits_of_a_written_file(call):
    assert_refused(call(parse_manifest, nested(101)), "reeds.yaml, line 2", TOO_DEEP)
    assert_refused(call(parse_manifest, aliases(30)), "reeds.yaml, line 6", "over 100000 values")
    assert_refused(call(parse_manifest, "a" * 262_145), "reeds.yaml", "limit of 256 KiB")


@pytest.mark.parametrize("kind", ["rig", "metadata"])
@pytest.mark.parametrize("value", ["0x" + "f" * 5000, "1" + ":1" * 500 + ".0", "!!bool x"], ids=len)
def test_a_value_that_python_cannot_hold_is_refused(call, tmp_path, kind, value):
    read(call, kind, tmp_path, f"format: {value}")


def test_a_long_list_is_refused_before_it_is_built(call, tmp_path):
    said = read(call, "metadata", tmp_path, f"a: [{'1,' * 10_000_000}]", cpu_s=15)
    assert "line 1: has over 1000000 values" in said


@pytest.mark.parametrize("kind", [*YAML, *JSON])
def test_a_large_file_is_refused(call, tmp_path, kind):
    limits = {"labels": 200_000_000} | dict.fromkeys(("truth", "result", "coco"), GIB)
    limit = 256 << 10 if kind in WRITTEN else limits.get(kind, 64 << 20)
    for size in (limit + 1, 100 * GIB):
        said = read(call, kind, tmp_path, size, more_mb=32).replace(str(tmp_path), "")
        assert "limit" in said or "at most" in said


def test_a_file_that_never_ends_is_refused(call):
    assert_refused(call(read_rig, ENDLESS), ENDLESS, "over the limit of 64 MiB")
    assert_refused(call(oversized.read_json_of_1_mib, ENDLESS), ENDLESS, "it is too large")


def test_a_pipe_is_read_to_its_end():
    for read_text in (documents.read_text, text_files.read_text):
        reader, writer = os.pipe()
        with open(reader, "rb"):  # noqa: PTH123
            os.write(writer, b"all of it")
            os.close(writer)
            assert read_text(Path(f"/dev/fd/{reader}")) == "all of it"


def test_a_file_that_memory_cannot_hold_is_named(call, tmp_path):
    said = read(call, "coco", tmp_path, f"[{'[],' * 2_000_000}1]", more_mb=48)
    assert "not enough memory" in said


@pytest.mark.parametrize("size", PAST_FRAMES, ids=str)
def test_a_stored_frame_past_the_limit_is_refused(call, tmp_path, size):
    with open_run(write_run(tmp_path / "run", numbers=[0])) as run:
        coded = run.deserialize(next(run.messages([TOPIC])))
    frames = [
        replace(coded, width=size[0], height=size[1], codec=codec)
        for codec in ("bitplane", "hevc", "ffv1")
    ]
    for picture in (oversized.png, oversized.jpeg):
        data = np.frombuffer(picture(*size), np.uint8)
        frames.append(make("sensor_msgs/CompressedImage", header(1), "", data))
    data = np.zeros(65_538, np.uint8)
    frames.append(make("sensor_msgs/Image", header(1), *size[::-1], "mono8", 0, size[0], data))
    for frame in frames:
        kind, rows = frame.__msgtype__, [("/image", 1, serialize(frame))]
        path = mcap(tmp_path / "a.mcap", rows, kind, definition(kind).text)
        outcome = call(oversized.read_frames, path)
        assert_refused(outcome, path, "/image at 1 ns", "{}x{}".format(*size))


@pytest.mark.parametrize("size", PAST_FRAMES, ids=str)
@pytest.mark.parametrize("kind", ["png", "jpeg", "bmp", "tiff"])
def test_a_picture_past_the_limit_is_not_decoded(call, tmp_path, kind, size):
    (folder := tmp_path / "pictures").mkdir()
    (path := folder / f"0.{kind}").write_bytes(getattr(oversized, kind)(*size))
    outcome = call(reeds, "import", "images", folder, tmp_path / "run", "--rate-hz", 10)
    assert_refused(outcome, path, "{}x{} is outside the limits".format(*size))


@pytest.mark.parametrize(
    ("size", "cause"), [((32_770, 2), "outside the limits"), ((65_500, 65_500), "not a readable")]
)
def test_a_video_past_the_limit_is_refused(call, tmp_path, size, cause):
    head = "YUV4MPEG2 W{} H{} F10:1 Cmono\nFRAME\n".format(*size)
    (path := tmp_path / "a.y4m").write_bytes(head.encode() + bytes(65_540))
    assert_refused(call(reeds, "import", "video", path, tmp_path / "run"), path, cause)


def test_a_map_past_the_limit_is_not_unpacked(call, tmp_path):
    (tmp_path / "a.png").write_bytes(oversized.png(8193, 8192))
    (tmp_path / "a.pfm").write_bytes(b"Pf\n8193 8192\n-1\n")
    (tmp_path / "a.flo").write_bytes(b"PIEH" + struct.pack("<ii", 8193, 8192))
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        np.save(member := archive.open("a.npy", "w"), np.zeros((8192, 8193), np.uint8))
        member.close()
    for path in tmp_path.iterdir():
        outcome = call(read_map_file, path, MapKind.CLASSES, more_mb=32)
        assert_refused(outcome, path, 8193, "1 to 67108864 pixels")


@pytest.mark.parametrize(
    ("compression", "count", "cause"),
    [
        (zipfile.ZIP_DEFLATED, 40 << 20, "position.npy is over the limit of 4096 bytes"),
        (zipfile.ZIP_BZIP2, 3, "only Deflate"),
    ],
)
def test_a_pose_past_the_limit_is_not_unpacked(call, tmp_path, compression, count, cause):
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w", compression, compresslevel=1) as archive:
        np.save(member := archive.open("position.npy", "w"), np.zeros(count, np.uint8))
        member.close()
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((2, 2), np.uint8))
    pair = {"rgb": "a.png", "rgb_b": "a.png", "pose_a": "a.npz", "pose_b": "a.npz"}
    manifest = {"task": "relative_camera_pose", "samples": [pair]}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    outcome = call(reeds, "import", "rpx", tmp_path, tmp_path / "run", more_mb=32)
    assert_refused(outcome, path, cause)


@pytest.mark.parametrize("kind", [POINT_CLOUD, RADAR_SCAN])
def test_a_cloud_or_a_turn_may_have_128_mib_and_no_more(call, tmp_path, kind):
    path = oversized.array_of_zeros(tmp_path / "within.mcap", kind, 128 << 20)
    assert_done(call(oversized.read_arrays, path, more_mb=300), str([128 << 20]))
    path = oversized.array_of_zeros(tmp_path / "past.mcap", kind, (128 << 20) + 1)
    outcome = call(oversized.read_arrays, path, more_mb=160)
    assert_refused(outcome, path, "/array at 1 ns", "over the limit", "128 MiB")


@pytest.mark.parametrize("index", [IndexType.ALL, IndexType.NONE])
@pytest.mark.parametrize(
    ("stated", "held", "cause"),
    [
        (2 * GIB + 1, 2 * GIB + 1, "over the limit of 2 GiB"),
        (100 * GIB, 100 * GIB, "over the limit of 2 GiB"),
        (1000, 100 * GIB, "wrong size"),
        (2 * GIB, 2 * GIB, "not enough memory"),
        (200 << 20, 200 << 20, "corrupt"),
    ],
)
def test_an_mcap_chunk_unpacks_no_further_than_allowed(call, tmp_path, index, stated, held, cause):
    path = mcap_of_zeros(tmp_path / "a.mcap", stated, held, index_types=index)
    assert_refused(call(reeds, "verify", path), path, ", byte ", cause)


def test_chunks_that_overlap_are_limited_together(call, tmp_path):
    path = mcap_of_zeros(tmp_path / "a.mcap", 128 << 20, 128 << 20, chunks=65)
    assert_refused(call(reeds, "verify", path), path, ", byte ", "limit of 8 GiB")


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("size", [2 * GIB, 100 * GIB])
def test_a_compressed_message_past_the_limit_is_not_unpacked(call, tmp_path, size, stated):
    path = mcap(tmp_path / "a.mcap", [("/notes", 1, zstd_zeros(size, stated=stated))])
    assert_refused(call(reeds, "verify", path), path, "/notes at 1 ns", "limit of 2 GiB")


def test_a_compressed_message_of_unstated_size_takes_only_its_own(call, tmp_path):
    path = mcap(tmp_path / "a.mcap", [("/notes", 1, zstd_zeros(1000, stated=False))])
    assert_done(call(reeds, "verify", path))


@pytest.mark.parametrize("compression", ["BZ2", "LZ4"])
def test_a_ros1_chunk_unpacks_no_further_than_allowed(call, tmp_path, compression):
    packed = {"BZ2": bz2, "LZ4": lz4.frame}[compression].compress(bytes(40 << 20))
    writer = rosbag1.Writer(path := tmp_path / "a.bag")
    writer.set_compression(writer.CompressionFormat[compression])
    with patch.object(writer, "compressor", lambda _: packed), writer:
        notes = writer.add_connection("/notes", TEXT, typestore=get_typestore(Stores.ROS1_NOETIC))
        writer.write(notes, 1, bytes(4))
    before, key, after = path.read_bytes().partition(b"size=")
    for stated, cause in ((1000, "1000 bytes that it states"), (2 * GIB + 1, "limit of 2 GiB")):
        path.write_bytes(before + key + struct.pack("<I", stated) + after[4:])
        assert_refused(call(reeds, "verify", path, more_mb=32), path, ", byte ", cause)


def test_a_message_past_the_limit_is_not_written(call, tmp_path):
    assert_refused(call(oversized.write_message, tmp_path / "run", 2 * GIB), "/notes", "of 2 GiB")


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (nested_types(101), TOO_DEEP),
        (nested_types(2000), TOO_DEEP),
        ("Type[] children", TOO_DEEP),
        (nested_types(30, fields=2), "over 1000000 values"),
        ("string[20001] names", "over 20000 fields"),
        (f"Item[100000000] items{NEXT_TYPE}Item\nint8 value", "over 20000 fields"),
        ("int8 value\n" * 300_000, "limit of 512 KiB"),
    ],
    ids=range(7),
)
def test_a_message_definition_past_the_limits_is_refused(call, tmp_path, written, cause):
    path = mcap(tmp_path / "a.mcap", [("/mine", 1, CDR + bytes(1))], "my/msg/Type", written)
    assert_refused(call(oversized.read_messages, path), path, "/mine at 1 ns", "my/msg/Type", cause)


@pytest.mark.parametrize(
    ("written", "size"), [(nested_types(100), 1), ("uint8[7057600] pixels", 7_057_600)], ids=[0, 1]
)
def test_a_message_definition_within_the_limits_is_used(call, tmp_path, written, size):
    path = mcap(tmp_path / "a.mcap", [("/mine", 1, CDR + bytes(size))], "my/msg/Type", written)
    assert_done(call(oversized.read_messages, path), "1")


@pytest.mark.parametrize("write", [mcap, oversized.db3])
def test_a_bag_of_thousands_of_topics_opens_in_linear_time(call, tmp_path, write):
    note = text("a")
    rows = [(f"/topic_{n}", 1 + k * 10**8, note) for k in range(15) for n in range(3000)]
    outcome = call(reeds, "info", write(tmp_path / "bag", rows))
    assert_done(outcome)
    assert f"/topic_999 {TEXT} 15 0 10.00" in " ".join(outcome.text.split())


@pytest.mark.parametrize("write", [partial(mcap, chunk_size=20_000), oversized.db3])
def test_streams_opened_together_keep_their_own_spans_and_rates(tmp_path, write):
    noise, note = np.random.default_rng(0), text("a")
    stamps = {f"/t{n}": np.sort(noise.integers(1, 10**10, 1 + 200 * n)).tolist() for n in range(16)}
    rows = [(topic, stamp_ns, note) for topic, own in stamps.items() for stamp_ns in own]
    rows.sort(key=lambda row: row[1] + noise.integers(10**9))  # so that the chunks overlap
    with open_run(write(tmp_path / "bag", rows)) as run:
        found = {topic: (s.start_ns, s.end_ns, s.rate_hz) for topic, s in run.streams.items()}
    assert found == {t: (own[0], own[-1], sampled_rate_hz(own)) for t, own in stamps.items()}


def test_a_run_takes_thousands_of_streams_and_refuses_too_many(call, tmp_path):
    assert_done(call(oversized.write_streams, tmp_path / "run", 2000, cpu_s=20))
    assert_done(call(reeds, "verify", tmp_path / "run"), "2000 stored")
    outcome = call(oversized.add_too_many_streams, tmp_path / "more")
    assert_refused(outcome, "notes", "limit of 16384 streams")


def test_an_output_past_the_limit_ends_only_its_own_algorithm(call, tmp_path):
    run, out = small_runs.camera_run(tmp_path / "run", 2), tmp_path / "out"
    probes = {name.lower(): name for name in ("Within", "Past", "FarPast")}
    file = Path(__file__).with_name("oversized_probes.py")
    # The cap is of each process.
    evaluate = partial(small_runs.Evaluation, presets=["source@native"])
    assert_done(call(evaluate, run, out, probes, file, more_mb=2000, cpu_s=60))
    rows = {row["algorithm"]: row for row in read_result(out)["results"]}
    assert rows["within"]["status"] == "ok"
    for name in ("past", "farpast"):
        assert "one step published over 64 MiB" in rows[name]["reason"]
