import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_fixtures import (
    TEXT,
    TOPIC,
    calibration,
    contents,
    reeds,
    samples,
    stamp_ns,
    text,
    write_run,
)
from mcap.reader import make_reader
from mcap.records import Message as McapMessage
from mcap.stream_reader import StreamReader
from recorded_runs import begin, files, fresh_copy, record, segments, whole, zero
from rosbags.highlevel import AnyReader

from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.parts import bag_folders, new_bag_folder
from reeds_ros.log.recovery import recover_bag, recover_run, stored_so_far
from reeds_ros.log.transcode import transcode

BAG = "bags/bow"


class Original:
    """A recording that ended in a crash, and where each of its messages lies."""

    def __init__(self, folder, codec):
        self.crashed, self.closed, self.copy = (folder / name for name in ("a", "b", "c"))
        bag = record(begin(self.crashed), codec=codec, synced=12)
        bag.abandon()
        record(begin(self.closed), codec=codec).close()
        run = open_run(self.closed)
        self.streams, self.revision = run.streams, run.revision
        self.messages = set(contents(run.messages()))
        self.key_frames = {f.stamp_ns for f, _ in run.frames(TOPIC) if f.key_frame}
        self.chunks = []
        for path in segments(self.closed / BAG):
            with path.open("rb") as file:
                indexes = make_reader(file).get_summary().chunk_indexes
            for index in indexes:
                start, end = index.chunk_start_offset, index.chunk_start_offset + index.chunk_length
                inside = [m for m in run.messages() if m.path == path and start <= m._offset < end]
                self.chunks.append((path.name, start, end, contents(inside)))

    def intact(self, folder):
        """The sensors' messages whose chunks are unharmed, less frames that need a harmed one."""
        now = {path.name: path.read_bytes() for path in segments(folder)}
        then = {path.name: path.read_bytes() for path in segments(self.closed / BAG)}
        kept, broken = set(), False
        for name, start, end, inside in self.chunks:
            # The log times in a chunk's head can be had again from its messages.
            unharmed = all(
                now.get(name, b"")[a:b] == then[name][a:b]
                for a, b in ((start, start + 9), (start + 25, start + 37), (start + 49, end))
            )
            for row in inside:
                if row[1] == TOPIC:
                    broken = not unharmed or (broken and row[0] not in self.key_frames)
                if unharmed and (row[1] == "/notes" or (row[1] == TOPIC and not broken)):
                    kept.add(row)
        return kept


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return {c: Original(tmp_path_factory.mktemp(c), c) for c in ("bitplane", "hevc")}


@pytest.fixture
def crashed(originals, tmp_path):
    return fresh_copy(originals["bitplane"].crashed, tmp_path / "run")


@pytest.fixture
def closed(originals, tmp_path):
    return fresh_copy(originals["bitplane"].closed, tmp_path / "run")


@pytest.fixture
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def sensed(run):
    return set(contents(run.messages({TOPIC, "/notes"} & run.streams.keys())))


def check_with_other_readers(folder):
    count = 0
    for path in segments(folder):
        with path.open("rb") as file:
            indexed = len(list(make_reader(file, validate_crcs=True).iter_messages()))
        with path.open("rb") as file:
            records = list(StreamReader(file, validate_crcs=True).records)
        assert sum(isinstance(each, McapMessage) for each in records) == indexed
        count += indexed
    with AnyReader([folder]) as reader:
        read = [reader.deserialize(raw, c.msgtype) for c, _, raw in reader.messages()]
        assert len(read) == reader.message_count == count


def harm(folder, kind, back, share, length):
    paths = segments(folder)
    path = paths[max(0, len(paths) - 1 - back)]
    at = int(share * path.stat().st_size)
    if kind == "cut":
        os.truncate(path, at)
    else:
        zero(path, at, at + length if kind == "hole" else None)


def harms(segments_back):
    return st.lists(
        st.tuples(
            st.sampled_from(["cut", "zeroed tail", "hole", "hole"]),
            st.integers(0, segments_back),
            st.integers(0, 9973).map(lambda n: n * 7919 % 9973 / 9973),
            st.sampled_from([1, 30, 512, 4096]),
        ),
        min_size=1,
        max_size=3,
    )


@pytest.mark.usefixtures("no_waiting_for_the_disk")
@pytest.mark.parametrize("codec", ["bitplane", "hevc"])
@pytest.mark.parametrize("state", ["crashed", "closed"])
def test_every_intact_chunk_is_kept_wherever_the_damage_is(originals, codec, state):
    original = originals[codec]

    @given(harms(2))
    @settings(max_examples=settings().max_examples // 3)
    def check(damage):
        path = fresh_copy(getattr(original, state), original.copy)
        for each in damage:
            harm(path / BAG, *each)
        expected = original.intact(path / BAG)
        assert recover_run(path)[1] == []
        run = whole(path)
        assert sensed(run) == expected
        for topic in (TOPIC, "/notes"):
            stream = run.streams[topic]
            last = (stream.end_ns - stamp_ns(0)) // 10**8
            produced = stream.messages + stream.lost
            assert produced == 30 if state == "closed" else last < produced <= 30
        assert run.calibration.cameras == calibration().cameras
        assert not recover_bag(path / BAG, check_bytes=10**9).repaired

    check()


@pytest.mark.usefixtures("no_waiting_for_the_disk")
def test_a_kill_at_any_byte_of_a_bag_keeps_all_that_was_flushed(tmp_path):
    flushed = [0]
    with BagWriter(tmp_path / "whole") as bag:
        for number in range(2):
            bag.write("/n", TEXT, number, text("hi"))
            bag.flush()
            flushed.append((bag.folder / "segment_0.mcap").stat().st_size)
    data, index_bytes = (bag.folder / "segment_0.mcap").read_bytes(), 31
    for size in {*range(0, len(data), 47), *range(flushed[1], flushed[2] + 20)}:
        folder = tmp_path / str(size)
        folder.mkdir()
        (folder / "segment_0.mcap").write_bytes(data[:size])
        stored = sum(size >= end - index_bytes for end in flushed[1:])
        assert recover_bag(folder).stored == len(list(whole(folder).messages())) == stored, size


@pytest.mark.parametrize("codec", ["bitplane", "hevc"])
def test_a_recovered_run_seeks_and_other_programs_read_it(originals, codec, tmp_path):
    path = fresh_copy(originals[codec].crashed, tmp_path / "run")
    harm(path / BAG, "hole", 1, 0.4, 4096)
    harm(path / BAG, "zeroed tail", 0, 0.7, 0)
    recovery = recover_bag(path / BAG)
    run = whole(path)
    assert recovery.lost == sum(gap.count for gap in run.gaps() if "power cut" in gap.cause) > 0
    for stamp in run.stamps(TOPIC):
        frame, pixels = next(run.frames(TOPIC, stamp))
        assert frame.stamp_ns == stamp_ns(frame.sequence) == stamp
        assert np.array_equal(pixels >> 6, samples(frame.sequence))
    check_with_other_readers(path / BAG)
    for segment in segments(path / BAG):
        assert open_run(segment).calibration.cameras == calibration().cameras
    transcode(run, tmp_path / "copy", "ffv1")
    assert whole(tmp_path / "copy").revision == run.revision


def test_a_bag_that_lost_nothing_becomes_the_one_that_closing_would_have_made(originals, crashed):
    recovery = recover_bag(crashed / BAG)
    assert (recovery.repaired, recovery.lost, recovery.set_aside) == (True, 0, ())
    found, expected = files(crashed / BAG), files(originals["bitplane"].closed / BAG)
    assert [name for name in found | expected if found[name] != expected[name]] == [
        Path("content.json")
    ]
    assert whole(crashed).revision == originals["bitplane"].revision


def test_a_gap_gives_the_stamps_of_the_frames_that_a_hole_took(crashed):
    frames = {m.stamp_ns: m for m in open_run(segments(crashed / BAG)[-2]).messages([TOPIC])}
    victim = frames[max(frames)]
    zero(victim.path, victim._offset + 500, victim._offset + 600)
    recover_bag(crashed / BAG)
    run = whole(crashed)
    lost = sorted(set(map(stamp_ns, range(9, 30))) - set(run.stamps(TOPIC)))
    gap = list(run.gaps(TOPIC))[-1]
    assert victim.stamp_ns in lost
    assert (gap.start_ns, gap.end_ns, gap.count) == (lost[0], lost[-1], len(lost))


@pytest.mark.parametrize("state", ["crashed", "closed"])
@pytest.mark.parametrize("name", ["checkpoints.txt", "metadata.yaml", "content.json"])
@pytest.mark.parametrize("kind", ["cut", "zeroed", "missing"])
def test_torn_documents_cost_nothing(originals, tmp_path, state, name, kind):
    original = originals["bitplane"]
    path = fresh_copy(getattr(original, state), tmp_path / "run")
    data = (original.closed / BAG / name).read_bytes()
    if state == "crashed" and name == "checkpoints.txt":
        data = (path / BAG / name).read_bytes()
    half = data[: len(data) // 2]
    (path / BAG / name).write_bytes(half + bytes(len(half) if kind == "zeroed" else 0))
    if kind == "missing":
        (path / BAG / name).unlink()
    assert recover_bag(path / BAG).repaired
    assert whole(path).revision == original.revision


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 0)])
@pytest.mark.parametrize("state", ["crashed", "closed"])
def test_the_last_segment_may_be_empty_or_missing(originals, tmp_path, state, damage):
    original = originals["hevc"]
    path = fresh_copy(getattr(original, state), tmp_path / "run")
    damage(segments(path / BAG)[-1])
    expected = original.intact(path / BAG)
    recover_bag(path / BAG)
    assert sensed(whole(path)) == expected < original.messages
    check_with_other_readers(path / BAG)


def test_a_segment_gone_from_the_middle_is_not_given_up_unasked(closed):
    (closed / BAG / "segment_2.mcap").unlink()
    before = files(closed)
    with pytest.raises(DataError, match=r"segment_2\.mcap: the file is missing; put it back"):
        recover_bag(closed / BAG)
    assert files(closed) == before
    (closed / BAG / "segment_2.mcap").touch()
    assert recover_bag(closed / BAG).lost > 0
    assert whole(closed).streams[TOPIC].end_ns == stamp_ns(29)


def test_damage_far_from_the_end_needs_a_thorough_look_and_room(closed, capsys, monkeypatch):
    monkeypatch.setattr("reeds_ros.log.recovery.SEGMENT_BYTES", 20_000)
    zero(closed / BAG / "segment_1.mcap", 12_000, 12_100)
    before = files(closed)
    assert "0 of 1 bags needed repair" in reeds(capsys, "recover", closed)[1]
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(closed)._replace(free=50_000)
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        code, _, err = reeds(capsys, "recover", closed, "--thorough")
    assert (code, "free bytes" in err, files(closed)) == (1, True, before)
    code, out, _ = reeds(capsys, "recover", closed, "--thorough")
    assert (code, "set aside in" in out, whole(closed).streams[TOPIC].lost) == (0, True, 2 + 2)


def test_the_calibration_comes_back_from_its_repeat(closed):
    first = segments(closed / BAG)[0]
    zero(first, 0)
    recover_bag(closed / BAG)
    run = whole(closed)
    assert (run.streams["/tf_static"].messages, run.streams["/tf_static"].lost) == (1, 0)
    assert open_run(first).calibration.cameras == calibration().cameras


def test_bytes_that_are_not_kept_are_set_aside_unless_they_are_zeros(crashed, tmp_path):
    last = segments(crashed / BAG)[-1]
    data = last.read_bytes()
    padded = fresh_copy(crashed, tmp_path / "padded")
    os.truncate(padded / BAG / last.name, len(data) + 100_000)
    assert recover_bag(padded / BAG).set_aside == ()
    os.truncate(last, len(data) - 1000)
    [path] = recover_bag(crashed / BAG).set_aside
    offset = int(path.name.split(".")[1].removeprefix("byte_"))
    assert path.read_bytes() == data[offset:-1000]
    assert last.read_bytes()[:offset] == data[:offset]


def test_a_stream_with_nothing_but_gaps_keeps_them(tmp_path):
    bag = BagWriter(tmp_path / "bag", durable=True)
    bag.write_gap("/sweeps", TEXT, (1, 2), 0, "wire", packets=7)
    bag.write_gap("/sweeps", TEXT, (3, 4), 2, "queue", packets=10)
    bag.flush()
    bag.abandon()
    before = stored_so_far(bag.folder)
    recover_bag(bag.folder)
    streams = whole(bag.folder).streams
    assert (streams["/sweeps"].lost, streams["/sweeps"].lost_packets) == (2, 17)
    assert before == streams
    check_with_other_readers(bag.folder)


@pytest.mark.parametrize("transcoded", [False, True])
def test_a_simulated_run_whose_tails_went_after_closing(tmp_path, capsys, transcoded):
    path = write_run(tmp_path / "run", numbers=[0, 1, 4, 5, 6, 9, 10, 11, 14, 15])
    if transcoded:
        transcode(open_run(path), path := tmp_path / "copy", "hevc")
    harm(path / "bags/bow_image", "cut", 0, 0.6, 0)
    harm(path / "bags/notes", "zeroed tail", 0, 0.0, 0)
    code, _, err = reeds(capsys, "verify", path)
    assert (code, err.count(f"run `reeds recover {path}`")) == (1, 2)
    code, out, _ = reeds(capsys, "recover", path, "--json")
    bags, streams = json.loads(out)["bags"], whole(path).streams
    assert (code, bags["notes"]["lost"], streams["/notes"].lost) == (0, 10, 10)
    assert streams[TOPIC].messages + streams[TOPIC].lost == 16
    assert "Recovered bags  bow_image, notes" in reeds(capsys, "info", path)[1]
    assert "0 of 2 bags needed repair" in reeds(capsys, "recover", path)[1]
    check_with_other_readers(path / "bags/notes")


class Killed(BaseException):
    pass


@pytest.mark.usefixtures("no_waiting_for_the_disk")
@pytest.mark.parametrize("state", ["crashed", "closed"])
def test_a_recovery_cut_short_at_any_step_ends_the_same(originals, tmp_path, monkeypatch, state):
    damaged = fresh_copy(getattr(originals["bitplane"], state), tmp_path / "damaged")
    harm(damaged / BAG, "hole", 2, 0.5, 512)
    harm(damaged / BAG, "cut", 0, 0.5, 0)
    recover_bag(fresh_copy(damaged, tmp_path / "once") / BAG, check_bytes=10**9)
    expected, left = files(tmp_path / "once"), [0]

    def failing(call):
        def wrapped(*arguments, **options):
            left[0] -= 1
            if left[0] == 0:
                raise Killed
            return call(*arguments, **options)

        return wrapped

    for name in ("writev", "rename", "replace", "unlink", "truncate", "mkdir"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    for step in range(1, 200):
        path, left[0] = fresh_copy(damaged, tmp_path / "run"), step
        try:
            recover_bag(path / BAG, check_bytes=10**9)
            break
        except Killed:
            recover_bag(path / BAG, check_bytes=10**9)
        assert files(path) == expected, step
    assert 20 < step < 199


def test_a_full_disk_in_mid_write_ends_in_a_valid_bag(tmp_path, monkeypatch):
    bag, writev = record(begin(tmp_path / "run"), count=20, synced=20), os.writev

    def filling(descriptor, parts):
        if len(data := b"".join(parts)) > 20_000:
            return writev(descriptor, [data[:30_000]])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "writev", filling)
        with pytest.raises(DataError, match="No space left"):
            bag.write("/notes", TEXT, stamp_ns(20), text("x" * 40_000))
    with pytest.raises(DataError, match="No space left"):  # though there is room again
        bag.close()
    [torn] = recover_bag(bag.folder).set_aside
    assert torn.stat().st_size == 30_000
    assert whole(tmp_path / "run").streams["/notes"].messages == 20


def test_recovery_reads_two_segments_however_long_the_bag_is(tmp_path, monkeypatch):
    bag = BagWriter(tmp_path / "bag", durable=True, segment_bytes=500_000)
    for number in range(300):
        bag.write("/large", TEXT, stamp_ns(number), text(f"{number:04}" * 25_000))
    bag.sync()
    bag.abandon()
    read, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *a: read.append(preadv(*a)) or read[-1])
    assert stored_so_far(bag.folder)["/large"].messages == 300
    assert sum(read) < 1_100_000
    read.clear()
    inode = segments(bag.folder)[-1].stat().st_ino
    assert recover_bag(bag.folder).stored == 300
    assert sum(read) < 3 * 500_000 < len(segments(bag.folder)) * 500_000 / 15
    assert segments(bag.folder)[-1].stat().st_ino == inode
    assert whole(bag.folder).streams["/large"].rate_hz == 10


def test_stored_so_far_foretells_the_recovery_and_changes_nothing(crashed):
    harm(crashed / BAG, "zeroed tail", 0, 0.8, 0)
    before = files(crashed)
    foretold = stored_so_far(crashed / BAG)
    assert files(crashed) == before
    recover_bag(crashed / BAG)
    assert foretold == stored_so_far(crashed / BAG) == open_run(crashed).streams


def test_a_bag_being_written_is_left_alone_and_the_others_are_recovered(crashed, capsys):
    bag = record(crashed, count=3)
    code, out, err = reeds(capsys, "recover", crashed)
    assert (code, "bow: " in out, "bow.2: the bag is still being recorded" in err) == (
        1,
        True,
        True,
    )
    with pytest.raises(DataError, match="still being recorded"):
        open_run(crashed)
    bag.abandon()
    for path in (crashed, bag.folder):
        with pytest.raises(DataError, match=f"never closed; run `reeds recover {crashed}`"):
            open_run(path)


@pytest.mark.parametrize("other_disk", [False, True])
def test_a_bag_that_was_noted_but_never_made_becomes_an_empty_one(tmp_path, other_disk):
    run = begin(tmp_path / "run")
    new_bag_folder(run, "port", "bow", tmp_path if other_disk else None)
    with pytest.raises(DataError, match="reeds recover"):
        open_run(run)
    assert [stored_so_far(folder) for folder in bag_folders(run, "bow")] == [{}]
    [recovery], faults = recover_run(run)
    assert (recovery.stored, faults, whole(run).streams) == (0, [], {})


def test_what_is_not_ours_or_is_newer_is_not_touched(closed, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (closed / "bags/theirs").mkdir()
    (closed / "bags/theirs/segment_0.mcap").write_bytes(b"\x89MCAP0\r\n\x01 of another writer")
    manifest = closed / BAG / "content.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    before = files(tmp_path)
    for path, causes in {
        closed: ["upgrade reeds_ros", "theirs: the bag was not written by reeds_ros"],
        tmp_path / "empty": ["neither a run nor"],
        tmp_path / "nowhere": ["no such run"],
    }.items():
        code, _, err = reeds(capsys, "recover", path)
        assert code == 1
        assert all(cause in err for cause in causes)
    assert files(tmp_path) == before


RECORDER = """
import itertools, sys, threading, time
from log_fixtures import *
from reeds_ros.log.bag_writer import BagWriter

bag = BagWriter(sys.argv[1], durable=True, segment_bytes=1_000_000)
threading.Thread(target=lambda: [(bag.sync(), time.sleep(0.02)) for _ in itertools.count()]).start()
for number in itertools.count():
    bag.write("/large", TEXT, stamp_ns(number), text(f"{number:08}" * 10_000))
    bag.write("/notes", TEXT, stamp_ns(number), text(f"note {number}"))
    bag.flush()
    print(number + 1, flush=True)
    time.sleep(0.001)
"""


def test_kill_9_loses_nothing_that_was_flushed(tmp_path):
    run = begin(tmp_path / "run")
    command = [sys.executable, "-c", RECORDER, new_bag_folder(run, "port", "bow")]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE) as child:
        try:
            while int(child.stdout.readline()) < 150:
                pass
            with pytest.raises(DataError, match="still being recorded"):
                recover_bag(run / BAG)
        finally:
            child.send_signal(signal.SIGKILL)
        flushed = int([150, *child.stdout.read().split()][-1])
    recover_bag(run / BAG)
    opened = whole(run)
    assert flushed <= opened.streams["/notes"].messages <= flushed + 1
    for number, message in enumerate(opened.messages(["/large"])):
        assert message.data == text(f"{number:08}" * 10_000)
    assert number + 1 >= flushed
    check_with_other_readers(run / BAG)


def test_a_recovered_bag_lists_its_streams_as_its_writer_did(tmp_path):
    """Else the bytes would depend on where a recovery, or the repeat of one, began to read."""
    with BagWriter(tmp_path / "bag", segment_bytes=2000) as bag:
        bag.add_stream("/first", TEXT)
        for number in range(60):
            bag.write("/first" if number % 2 else "/second", TEXT, number, text("note" * 20))
            bag.flush()
    written = files(bag.folder)
    for name in ("checkpoints.txt", "metadata.yaml", "content.json"):
        (bag.folder / name).unlink()
    assert recover_bag(bag.folder).repaired
    for name in map(Path, ("checkpoints.txt", "metadata.yaml")):
        assert files(bag.folder)[name] == written[name]
