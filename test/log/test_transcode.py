import os
from dataclasses import replace

import numpy as np
import pytest
from log_fixtures import TOPIC, contents, flip, reeds, samples, write_run
from rosbags.rosbag2 import Writer

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import ReedsError
from reeds_ros.log import open_run
from reeds_ros.log.camera_writer import FrameCoder
from reeds_ros.log.messages import ENCODED_FRAME, message_class, serialize, typestore
from reeds_ros.log.run_writer import create_run
from reeds_ros.log.transcode import transcode
from reeds_ros.log.verify import verify_run

NUMBERS = [1, 2, 3, *range(7, 24)]


def facts(run):
    others = contents(run.messages(run.streams.keys() - {TOPIC}))
    return (
        run.id,
        run.revision,
        run.calibration_hash,
        run.truth_hash,
        run.streams,
        run.roles,
        others,
    )


def test_a_round_of_all_codecs_changes_nothing(tmp_path, capsys):
    path = write_run(tmp_path / "run", numbers=NUMBERS, segment_bytes=20_000)
    (path / "logbook.txt").write_text("fair")
    original = open_run(path)
    for codec in ("hevc", "ffv1", "bitplane"):
        code, out, _ = reeds(capsys, "transcode", path, tmp_path / codec, "--codec", codec)
        path, run = tmp_path / codec, open_run(tmp_path / codec)
        assert code == 0
        assert f"20 frames as {codec}" in out
        assert facts(run) == facts(original)
        assert verify_run(run) == []
        frames = list(run.frames(TOPIC))
        assert [(frame.sequence, frame.codec) for frame, _ in frames] == [
            (n, codec) for n in NUMBERS
        ]
        assert all(np.array_equal(pixels >> 6, samples(f.sequence)) for f, pixels in frames)
        assert np.diff([f.stamp_ns for f, _ in frames if f.key_frame]).max() <= 10**9
    assert contents(run.messages()) == contents(original.messages())
    assert (path / "logbook.txt").read_text() == "fair"


def test_every_other_field_and_a_final_gap_are_kept(tmp_path):
    source = open_run(write_run(tmp_path / "source", numbers=[0]))
    frame = source.deserialize(next(source.messages([TOPIC])))
    extras = [message_class("reeds_ros/msg/KeyValue")("temperature_c", "41")]
    with create_run(tmp_path / "run") as writer:
        unusual = replace(frame, extras=extras, clock_source=1, clock_locked=True, sequence=99)
        writer.bag("bow").write(TOPIC, ENCODED_FRAME, 5, serialize(unusual))
        writer.bag("bow").write_gap(TOPIC, ENCODED_FRAME, (6, 9), 4, "unplugged")
    transcode(open_run(tmp_path / "run"), tmp_path / "out", "ffv1")
    run = open_run(tmp_path / "out")
    kept = run.deserialize(next(run.messages([TOPIC])))
    assert (kept.codec, kept.extras, kept.header) == ("ffv1", extras, frame.header)
    assert (kept.clock_source, kept.clock_locked, kept.sequence) == (1, True, 99)
    assert (run.streams[TOPIC].lost, verify_run(run)) == (4, [])


def test_an_encoder_that_changes_one_sample_is_caught(tmp_path, monkeypatch):
    run, honest = open_run(write_run(tmp_path / "run", numbers=range(4))), FrameCoder.encode

    def lossy(self, stamp_ns, pixels, fields):
        pixels[5, 5] ^= fields.sequence == 2
        return honest(self, stamp_ns, pixels, fields)

    monkeypatch.setattr(FrameCoder, "encode", lossy)
    with pytest.raises(ReedsError, match="200000000 ns: ffv1 did not give back the frame"):
        transcode(run, tmp_path / "out", "ffv1")
    assert list(tmp_path.iterdir()) == [run.path]


@pytest.mark.parametrize("file", ["bags/bow_image/segment_0.mcap", "bags/notes/segment_0.mcap"])
def test_a_corrupt_source_is_named_and_nothing_is_made(tmp_path, capsys, file):
    path = write_run(tmp_path / "run")
    victim = next(m for m in open_run(path).messages() if m.path == path / file)
    flip(path / file, victim._offset + 35)
    code, _, err = reeds(capsys, "transcode", path, tmp_path / "out", "--codec", "ffv1")
    assert code == 1
    assert f"{path / file}, byte" in err
    assert list(tmp_path.iterdir()) == [path]


def test_what_cannot_be_done_is_refused(tmp_path, capsys):
    path = write_run(tmp_path / "run", numbers=[0], frame_format=FrameFormat(64, 48, 12))
    for out, codec, expected, message in [
        (tmp_path / "out", "hevc", 1, "up to 10 bits"),
        (path, "ffv1", 2, "already exists"),
        (path / "copy", "ffv1", 2, "is inside"),
    ]:
        code, _, err = reeds(capsys, "transcode", path, out, "--codec", codec)
        assert code == expected
        assert message in err
    assert list(tmp_path.iterdir()) == [path]


def test_a_plain_bag_of_two_cameras_becomes_a_run_with_its_losses(tmp_path):
    source = open_run(write_run(tmp_path / "source", numbers=[0, 1, 4]))
    with Writer(tmp_path / "bag", version=9) as bag:
        for topic in ("/left/image", "/right/image"):
            connection = bag.add_connection(
                topic, ENCODED_FRAME, typestore=typestore(ENCODED_FRAME)
            )
            for message in source.messages([TOPIC]):
                bag.write(connection, message.stamp_ns, message.data)
    assert transcode(open_run(tmp_path / "bag"), tmp_path / "out", "hevc") == 6
    run = open_run(tmp_path / "out")
    assert verify_run(run) == []
    for topic in ("/left/image", "/right/image"):
        assert (run.streams[topic].messages, run.streams[topic].lost) == (3, 2)
        assert np.array_equal(list(run.frames(topic))[2][1] >> 6, samples(4))


@pytest.mark.parametrize("name", ["ros1_pointcloud2.bag", "tiny_images_sqlite"])
def test_a_real_plain_bag_keeps_its_messages(tmp_path, data, name):
    with open_run(data / "bags" / name) as bag:
        assert transcode(bag, tmp_path / "out", "ffv1") == 0
        run = open_run(tmp_path / "out")
        assert contents(run.messages()) == contents(bag.messages())
        assert run.deserialize(next(run.messages())).width > 0


@pytest.mark.parametrize("name", ["run.yaml", "calibration/0001/calibration.yaml"])
def test_a_file_beside_the_bags_that_is_copied_wrong_leaves_no_copy(tmp_path, name):
    def cut(_share):
        os.truncate(next(tmp_path.glob(f".copy.partial-*/{name}")), 9)

    with (
        open_run(write_run(tmp_path / "run")) as run,
        pytest.raises(ReedsError, match="back wrong"),
    ):
        transcode(run, tmp_path / "copy", "ffv1", cut)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
