import csv
import re

import av
import cv2
import numpy as np
import pytest
import yaml
from exports import export, read_bag
from log_fixtures import TOPIC, calibration, samples, stamp_ns, write_run

from reeds_ros.codec import FrameFormat
from reeds_ros.log.run_writer import create_run

ODD = FrameFormat(65, 49, 8, "rgb")
NUMBERS = [*range(12), *range(30, 40)]


def colour(number):
    return 250 - 6 * number, 20, 6 * number


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Plain frames of an odd size, with a gap of 1.9 s."""
    path = tmp_path_factory.mktemp("colours") / "run"
    with create_run(path, calibration=calibration(ODD)) as run:
        pictures = run.pictures(TOPIC)
        for number in NUMBERS:
            bgr = np.full(ODD.shape, colour(number)[::-1], np.uint8)
            pictures.write(stamp_ns(number), cv2.imencode(".png", bgr)[1].tobytes())
    return path


def shown(frame):
    return frame.to_ndarray(format="rgb24").mean(axis=(0, 1))


def test_a_video_keeps_its_timing_across_a_gap_and_its_colours(colours, tmp_path, capsys):
    export(capsys, colours, out := tmp_path / "a: b.mp4")
    with av.open(out) as file:
        frames, context = list(file.decode()), file.streams[0].codec_context
        assert (context.name, context.pix_fmt) == ("h264", "yuv420p")
        assert (context.width, context.height, context.colorspace) == (66, 50, 1)
        assert file.duration == 4 * 10**6
    assert [frame.time for frame in frames] == pytest.approx([number / 10 for number in NUMBERS])
    assert np.allclose([*map(shown, frames)], [*map(colour, NUMBERS)], atol=6)
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")


def test_a_preview_is_annex_b_that_decodes_from_each_key_frame(colours, tmp_path, capsys):
    export(capsys, colours, tmp_path / "a.mcap")
    bag = read_bag(tmp_path / "a.mcap")
    assert bag.keys() == {TOPIC, "/bow/camera_info", "/tf_static"}
    assert (bag["/bow/camera_info"][0].width, bag["/bow/camera_info"][0].height) == (66, 50)
    keys = []
    for number, video in zip(NUMBERS, bag[TOPIC], strict=True):
        data, at = video.data.tobytes(), video.timestamp
        assert (video.format, video.frame_id, data[:4]) == ("h264", "bow_optical", b"\0\0\0\1")
        assert at.sec * 10**9 + at.nanosec == stamp_ns(number)
        units = {unit[0] & 31 for unit in re.findall(rb"\0\0\x01(.)", data, re.DOTALL)}
        if 5 in units:
            assert {7, 8} <= units
            keys.append(number)
            decoder = av.CodecContext.create("h264", "r")
        (frame,) = decoder.decode(av.Packet(data))
        assert frame.pict_type != av.video.frame.PictureType.B
        assert np.allclose(shown(frame), colour(number), atol=6)
    assert {0, 10, 30} <= set(keys)
    assert len(keys) < len(NUMBERS) / 2


def test_stored_video_is_decoded_from_the_key_frame_before_the_span(colours, tmp_path, capsys):
    export(capsys, colours, tmp_path / "a.mcap")
    export(capsys, tmp_path / "a.mcap", tmp_path / "bag", "--start", 0.5, "--end", 0.8)
    images = read_bag(tmp_path / "bag")[TOPIC]
    means = [image.data.reshape(-1, 3).mean(axis=0) for image in images]
    assert np.allclose(means, [colour(number) for number in (5, 6, 7)], atol=6)


def test_pictures_keep_every_bit_with_their_stamps_and_calibration(tmp_path, capsys):
    out = tmp_path / "pictures"
    export(capsys, write_run(tmp_path / "run"), out, "--format", "images", "--start", 1.7)
    rows = list(csv.DictReader((out / "stamps.csv").read_text().splitlines()))
    for number, row in zip((17, 18, 19), rows, strict=True):
        assert (int(row["stamp_ns"]), float(row["exposure_s"])) == (stamp_ns(number), number / 1e3)
        with av.open(out / row["file"]) as file:
            assert (next(file.decode()).to_ndarray(format="gray16le") == samples(number) << 6).all()
    info = yaml.safe_load((out / "camera_info.yaml").read_text())
    assert info["camera_matrix"]["data"] == list(calibration().cameras[TOPIC].k)


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8"])
def test_pictures_show_their_true_colours(colours, tmp_path, capsys, encoding):
    export(capsys, colours, tmp_path / "p", "--format", "images", "--encoding", encoding)
    with av.open(tmp_path / "p/00000001.png") as file:
        assert tuple(shown(next(file.decode()))) == colour(1)
