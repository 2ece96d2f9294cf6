import errno
import os
import threading
from pathlib import Path

import av
import numpy as np
import pytest
from log_fixtures import FORMAT, TEXT, TOPIC, calibration, samples, stamp_ns, text
from recorded_runs import begin, record, segments, whole, zero

from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import MAX_SEGMENT_CHUNKS, BagWriter
from reeds_ros.log.camera_writer import CameraWriter
from reeds_ros.log.checkpoints import read_checkpoints
from reeds_ros.log.key_frames import is_key_frame
from reeds_ros.log.manifest import read_manifest
from reeds_ros.log.messages import COMPRESSED_VIDEO, message_class, serialize, time_message
from reeds_ros.log.recovery import recover_bag


@pytest.fixture
def synced(monkeypatch):
    """Each file or folder that is synced, with how many checkpoints lay in or beside it then."""
    calls = []

    def note(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        folder = path if path.is_dir() else path.parent
        calls.append((path.name, len(list(read_checkpoints(folder)))))

    monkeypatch.setattr(os, "fsync", note)
    monkeypatch.setattr(os, "fdatasync", note)
    return calls


def write_notes(bag, numbers):
    for number in numbers:
        bag.write("/notes", TEXT, stamp_ns(number), text(f"note {number}"))
        bag.flush()


def test_a_checkpoint_waits_for_its_segment_and_the_writer_for_nothing(tmp_path, synced):
    bag = BagWriter(tmp_path / "bag", durable=True, segment_bytes=1)
    write_notes(bag, range(3))
    assert (synced, list(read_checkpoints(bag.folder))) == ([], [])
    bag.sync()
    before = {name for name, checkpoints in synced if not checkpoints}
    assert before == {"segment_0.mcap", "segment_1.mcap", "segment_2.mcap", "bag", tmp_path.name}
    assert synced[-2:] == [("checkpoints.txt", 2), ("bag", 2)]
    synced.clear()
    bag.close()
    names = [name for name, _ in synced]
    assert names[-5:] == [
        "segment_2.mcap",
        *(".metadata.yaml.partial", "bag"),
        *(".content.json.partial", "bag"),
    ]
    assert not list(bag.folder.glob(".*"))


def test_writing_goes_on_through_100_segment_changes_while_the_disk_hangs(tmp_path, monkeypatch):
    bag = BagWriter(tmp_path / "bag", durable=True, segment_bytes=1)
    hanging, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fdatasync", lambda _: hanging.set() or freed.wait(60))
    syncer = threading.Thread(target=bag.sync)
    syncer.start()
    assert hanging.wait(60)
    write_notes(bag, range(101))
    assert syncer.is_alive()
    freed.set()
    syncer.join()
    bag.close()
    assert (len(segments(bag.folder)), whole(bag.folder).streams["/notes"].messages) == (101, 101)
    lines = (bag.folder / "checkpoints.txt").read_bytes().splitlines()
    assert max(map(len, lines)) < len(lines[0]) + 100


def test_a_failed_sync_is_never_followed_by_a_checkpoint(tmp_path, monkeypatch):
    def failing(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    bag = BagWriter(tmp_path / "bag", durable=True, segment_bytes=1)
    write_notes(bag, range(3))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fdatasync", failing)
        with pytest.raises(DataError, match="Input/output error"):
            bag.sync()
    with pytest.raises(DataError, match="Input/output error"):
        bag.close()
    with pytest.raises(UsageError, match="is abandoned"):
        write_notes(bag, [3])
    assert list(read_checkpoints(bag.folder)) == []
    assert recover_bag(bag.folder).stored == 3


def test_room_for_recovering_the_largest_message_is_held_on_the_disk(tmp_path):
    with BagWriter(tmp_path / "bag", durable=True) as bag:
        bag.write("/large", TEXT, 1, text("x" * 3_000_000))
        bag.sync()
        assert (bag.folder / ".spare").stat().st_blocks * 512 > 4_000_000


def test_segments_stay_bounded_while_the_frames_are_silent(tmp_path, monkeypatch):
    monkeypatch.setattr("reeds_ros.log.camera_writer._KEY_FRAME_AFTER_NS", 10**15)
    with BagWriter(tmp_path / "bag") as bag:
        camera = CameraWriter(bag, TOPIC, calibration(), FORMAT, codec="hevc", clock_source=0)
        camera.write(stamp_ns(0), samples(0))
        write_notes(bag, range(2 * MAX_SEGMENT_CHUNKS + 5))
        camera.write(stamp_ns(9000), samples(1))
    chunks = [entry.chunks for entry in read_manifest(bag.folder).segments]
    assert chunks[:-1] == [MAX_SEGMENT_CHUNKS] * 2
    [(frame, pixels)] = whole(bag.folder).frames(TOPIC, stamp_ns(1))
    assert not frame.key_frame
    assert np.array_equal(pixels >> 6, samples(1))


def test_a_cut_at_a_segment_change_leaves_no_jump_without_its_gap(tmp_path):
    bag = record(begin(tmp_path / "run"), count=10, segment_bytes=1)
    bag.abandon()
    assert "/gaps" in open_run(segments(bag.folder)[-2]).streams
    segments(bag.folder)[-1].unlink()
    recover_bag(bag.folder)
    stream = whole(tmp_path / "run").streams[TOPIC]
    assert (stream.messages, stream.lost) == (7, 2)


def video(name, count=24):
    """Messages from a real encoder, each with its word on whether it is a key frame."""
    coder = av.CodecContext.create({"h264": "libx264", "h265": "libx265"}[name], "w")
    coder.width, coder.height, coder.pix_fmt, coder.framerate = 64, 64, "yuv420p", 10
    settings = "keyint=6:min-keyint=6:scenecut=0:bframes=0:repeat-headers=1"
    coder.options = {"x264-params": settings, "x265-params": f"{settings}:log-level=none"}
    noise, packets = np.random.default_rng(0), []
    for number in range(count):
        frame = av.VideoFrame.from_ndarray(noise.integers(0, 255, (96, 64), np.uint8), "yuv420p")
        frame.pts = number
        packets += coder.encode(frame)
    fields = message_class(COMPRESSED_VIDEO)
    return [
        (
            serialize(fields(time_message(0), "aft", np.frombuffer(bytes(p), np.uint8), name)),
            p.is_keyframe,
        )
        for p in (*packets, *coder.encode(None))
    ]


@pytest.mark.parametrize("name", ["h264", "h265"])
def test_video_segments_start_on_key_frames_and_resume_on_one_after_a_hole(tmp_path, name):
    frames = video(name)
    assert [is_key_frame(COMPRESSED_VIDEO, data) for data, _ in frames] == [k for _, k in frames]
    with BagWriter(tmp_path / "bag", segment_bytes=1) as bag:
        for number, (data, _) in enumerate(frames):
            bag.write("/aft/video", COMPRESSED_VIDEO, number, data)
            bag.flush()
    assert [entry.start_ns for entry in read_manifest(bag.folder).segments] == [0, 6, 12, 18]
    victim = list(whole(bag.folder).messages())[14]
    zero(victim.path, victim._offset, victim._offset + 100)
    recovery = recover_bag(bag.folder, check_bytes=10**9)
    assert list(whole(bag.folder).stamps("/aft/video")) == [*range(14), *range(18, 24)]
    assert recovery.lost == 4
    assert frames[17][0] in recovery.set_aside[0].read_bytes()
