import json
import os
import random
import shutil
import tracemalloc

import pytest
from log_fixtures import (
    TEXT,
    TOPIC,
    contents,
    flip,
    reeds,
    stamp_ns,
    text,
    write_run,
)

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.manifest import read_manifest, write_manifest
from reeds_ros.log.messages import ENCODED_FRAME
from reeds_ros.log.verify import verify_run

LARGE = FrameFormat(320, 240, 10)


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "run", numbers=range(12), frame_format=LARGE, segment_bytes=300_000)


def segment(run, number=1):
    return run / f"bags/bow_image/segment_{number}.mcap"


def everything(path):
    opened = open_run(path)
    stamps = {topic: list(opened.stamps(topic)) for topic in opened.streams}
    return opened.revision, opened.streams, stamps, contents(opened.messages())


def faults(path):
    try:
        return verify_run(open_run(path))
    except DataError as error:
        return [error]


def test_a_corrupt_frame_names_file_byte_stream_and_stamp_after_the_good_ones(run):
    victim = list(open_run(run).messages([TOPIC]))[5]
    flip(victim.path, victim._offset + 5000, 1)
    read = []
    with pytest.raises(DataError, match="wrong checksum") as caught:
        read.extend(message.stamp_ns for message in open_run(run).messages([TOPIC]))
    assert caught.value.path == victim.path
    assert caught.value.place == f"byte {victim._offset - 49} ({TOPIC} at {stamp_ns(5)} ns)"
    assert read == [stamp_ns(number) for number in range(5)]


def test_a_zeroed_checksum_does_not_turn_the_check_off(run):
    victim = list(open_run(run).messages([TOPIC]))[5]
    with victim.path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(4), victim._offset - 16)
    for path in (run, victim.path):
        with pytest.raises(DataError, match="wrong checksum"):
            list(open_run(path).messages())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: os.truncate(segment(run), 1234), r"segment_1\.mcap, byte 1234: .*truncated"),
        (lambda run: os.truncate(segment(run), 10**7), r"segment_1\.mcap, byte \d+: .*should end"),
        (lambda run: segment(run).unlink(), r"segment_1\.mcap: the file is missing"),
        (lambda run: shutil.rmtree(run / "bags/notes"), "notes: the bag is missing"),
        (lambda run: shutil.rmtree(run / "bags"), "bow_image: the bag is missing"),
        (lambda run: shutil.rmtree(run / "calibration"), "calibration is missing"),
        (lambda run: (run / "bags/notes/content.json").unlink(), "never closed; run `reeds rec"),
        (lambda run: (run / "run.yaml").unlink(), r"run\.yaml: the file is missing"),
        (lambda run: (run / "run.yaml").write_text(""), r"run\.yaml: .*empty"),
        (lambda run: (run / "run.yaml").write_text("a: 1\nb: [\n"), r"run\.yaml, line 3"),
        (lambda run: (run / "run.yaml").write_text("[" * 10**4), r"run\.yaml.*not valid YAML"),
        (lambda run: (run / "run.yaml").write_text("format: 1"), r"run\.yaml, key id"),
        (shutil.rmtree, "no such run"),
    ],
)
def test_what_is_missing_or_cut_is_found_on_opening(run, damage, message):
    damage(run)
    with pytest.raises(DataError, match=message):
        open_run(run)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda run: os.truncate(segment(run, 0), 150_000),
            r"segment_0\.mcap, byte 150000: .*trunc",
        ),
        (lambda run: os.truncate(segment(run), 99), r"segment_1\.mcap, byte 99: .*truncated"),
        (lambda run: segment(run).unlink(), r"segment_1\.mcap: the file is missing"),
        (lambda run: shutil.copy(segment(run, 2), segment(run)), r"segment_1.*not the segment"),
    ],
)
def test_damage_in_mid_stream_is_an_error(run, damage, message):
    messages = open_run(run).messages([TOPIC])
    next(messages)
    damage(run)
    with pytest.raises(DataError, match=message):
        list(messages)


def test_no_flipped_byte_is_misread_and_verify_finds_every_one(tmp_path):
    path = tmp_path / "bag"
    with BagWriter(path, segment_bytes=1000) as bag:
        bag.add_stream("/mode", TEXT, latched=True)
        bag.write("/mode", TEXT, stamp_ns(0), text("survey"))
        for number in (0, 4, 8):  # a first, a middle and a last segment
            bag.write("/notes", TEXT, stamp_ns(number), text(f"{number}"))
    good, dice = everything(path), random.Random(0)
    files = sorted(path.iterdir())
    assert len(files) == 6
    for file in files:
        for offset in range(0, file.stat().st_size, 11):
            mask = dice.choice([1, 0x10, 0x80, 0xFF])
            flip(file, offset, mask)
            try:
                assert everything(path) == good, (file, offset)
            except DataError as error:
                assert error.path == file  # noqa: PT017
            assert [fault.path for fault in faults(path)] == [file], (file, offset)
            flip(file, offset, mask)


def test_a_lone_segment_cut_anywhere_is_an_error(tmp_path):
    file = write_run(tmp_path / "run", numbers=range(3)) / "bags/notes/segment_0.mcap"
    for size in reversed(range(file.stat().st_size)):
        os.truncate(file, size)
        with pytest.raises(DataError, match=rf"segment_0\.mcap, byte {size}: .*truncated"):
            open_run(file)


def test_damaged_lengths_allocate_nothing_large(tmp_path):
    file = write_run(tmp_path / "run", numbers=range(3)) / "bags/notes/segment_0.mcap"
    data = bytearray(file.read_bytes().replace(b"reeds_ros", b"something", 1))
    data[-12:-8] = bytes(4)  # as from a writer that sets no checksum on the summary
    errors = 0
    tracemalloc.start()
    for offset in range(0, len(data) - 4, 5):
        file.write_bytes(data[:offset] + b"\xff\xff\xff\x7f" + data[offset + 4 :])
        try:
            assert len(list(open_run(file).messages())) == 3
        except DataError:
            errors += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert errors > 50
    assert peak < 10**7


def test_verify_proves_the_account(tmp_path, capsys):
    path = write_run(tmp_path / "run", numbers=[0, 1, 5, 6])
    code, out, _ = reeds(capsys, "verify", path)
    assert code == 0
    assert "14 messages produced = 11 stored + 3 in gaps" in out


def test_verify_finds_a_loss_with_no_gap(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/notes", TEXT, 1, text(""))
        bag._tallies["/notes"].add_loss(2)
        bag.write("/notes", TEXT, 4, text(""))
    [fault] = faults(tmp_path / "bag")
    assert "(/notes at 4 ns): 2 messages are missing before this one" in str(fault)


@pytest.mark.parametrize(
    ("codec", "kept", "message"),
    [("bitplane", [0, 2], "1 messages are missing"), ("hevc", [1, 2], "start with a key frame")],
)
def test_verify_finds_dropped_frames(tmp_path, codec, kept, message):
    frames = list(open_run(write_run(tmp_path / "run", codec=codec)).messages([TOPIC]))
    with BagWriter(tmp_path / "bag") as bag:
        for number in kept:
            bag.write(TOPIC, ENCODED_FRAME, frames[number].stamp_ns, frames[number].data)
    [fault] = faults(tmp_path / "bag")
    assert message in str(fault)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("produced", 13, "13 were produced, but 12 stored and 0 in gaps"),
        ("messages", 13, "declares 13 messages, but 12 were found"),
        ("lost_packets", 1, "not those of the stored gaps"),
        ("stored_hash", "0", "not those that were written"),
        ("content_hash", "0", "content id is not that of the streams"),
    ],
)
def test_verify_does_not_take_the_manifests_word(run, key, value, message):
    manifest = read_manifest(run / "bags/notes")
    setattr(manifest.streams["/notes"], key, value)
    write_manifest(run / "bags/notes", manifest)
    [fault] = faults(run)
    assert message in str(fault)


def test_verify_lists_a_fault_of_each_part_and_fails(run, capsys):
    flip(segment(run), 100_000)
    (run / "bags/notes/metadata.yaml").unlink()
    (run / "run.yaml").write_text((run / "run.yaml").read_text().replace(TOPIC, "/aft/image"))
    (run / "truth/0001").rename(run / "truth/0002")
    code, out, err = reeds(capsys, "verify", run)
    assert (code, out, len(err.splitlines())) == (1, "", 4)
    for part in ("segment_1.mcap, byte", "metadata.yaml: the file", "/aft/image", "truth/0001"):
        assert part in err


def test_info_prints_only_json(tmp_path, capsys):
    path = write_run(tmp_path / "run", numbers=[0, 1, 5, 6], simulated=True)
    code, out, _ = reeds(capsys, "info", path, "--json")
    facts, run = json.loads(out), open_run(path)
    assert (code, facts["revision"], facts["truth"]) == (0, run.revision, run.truth_hash)
    assert facts["streams"][TOPIC] == {
        "type": ENCODED_FRAME,
        "messages": 4,
        "lost": 3,
        "start_ns": stamp_ns(0),
        "end_ns": stamp_ns(6),
        "rate_hz": 10,
        "lost_packets": 0,
        "gaps": {"skipped sequence numbers": {"gaps": 1, "lost": 3, "packets": 0, "estimated": 0}},
        "clock": None,
        "frames": {
            "width": 64,
            "height": 48,
            "bit_depth": 10,
            "layout": "mono",
            "codec": "bitplane",
        },
    }
    assert "(simulated data)" in reeds(capsys, "info", path)[1]


def test_info_shows_odd_names_as_text(tmp_path, capsys):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/[bold]\x1b[2J", TEXT, 1, text(""))
    assert "/[bold]\\x1b[2J" in reeds(capsys, "info", tmp_path / "bag")[1]
