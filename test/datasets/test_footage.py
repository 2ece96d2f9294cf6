"""`reeds import images` and `reeds import video`."""

import json

import av
import cv2
import numpy as np
import pytest

from reeds_ros.cli.dispatch import main
from reeds_ros.log import open_run
from reeds_ros.truth import MapKind

TOPIC = "/camera/image"


def picture(number):
    return np.random.default_rng(number).integers(0, 256, (48, 64, 3), dtype=np.uint8)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures").mkdir()
    for number, suffix in ((2, ".png"), (9, ".BMP"), (10, ".webp"), (11, ".tif")):
        assert cv2.imwrite(str(tmp_path / f"pictures/f{number}{suffix}"), picture(number))
    (tmp_path / "pictures/._f2.png").write_bytes(b"a file manager's")
    (tmp_path / "pictures/notes.txt").write_text("no picture")
    return tmp_path / "pictures"


def imported(*words):
    assert main(["import", *map(str, words)]) == 0
    return open_run(words[2])


def test_pictures_of_any_kind_come_in_order_of_number_and_unchanged(folder, tmp_path):
    with imported("images", folder, tmp_path / "run", "--rate-hz", "4") as run:
        frames = list(run.frames("camera"))
        assert run.truth_hash is None
    assert np.diff([frame.stamp_ns for frame, _ in frames]).tolist() == [250_000_000] * 3
    for number, (_, pixels) in zip((2, 9, 10, 11), frames, strict=True):
        assert np.array_equal(pixels, picture(number)[..., ::-1])


def test_truth_beside_the_pictures_is_tied_to_them_by_name(folder, tmp_path):
    (tmp_path / "depth").mkdir()
    cv2.imwrite(str(tmp_path / "depth/f010.png"), np.full((48, 64), 2500, np.uint16))
    question = {"image": "f9.BMP", "question": "Which boat?", "answer_bbox": [1, 2, 10, 11]}
    (tmp_path / "q.jsonl").write_text(json.dumps(question))
    options = ["--depth", tmp_path / "depth", "--questions", tmp_path / "q.jsonl"]
    options += ["--scene", "harbour", "--split", "test", "--intrinsics", "70, 71, 32, 24"]
    with imported("images", folder, tmp_path / "run", *options) as run:
        stamps_ns, truth = list(run.stamps("camera")), run.truth()
        assert run.calibration.cameras[TOPIC].k[:6] == (70, 0, 32, 0, 71, 24)
    depth = truth.map(MapKind.DEPTH, TOPIC)
    assert depth.stamps_ns.tolist() == [stamps_ns[2]]
    assert (depth.load(0) == 2.5).all()
    assert [each.frames_ns for each in truth.questions] == [(stamps_ns[1],)]
    ((span),) = truth.spans
    assert (span.scene, span.split) == ("harbour", "test")
    assert span.start_ns <= stamps_ns[0] < stamps_ns[-1] < span.end_ns


@pytest.mark.parametrize(
    ("name", "shape", "words"),
    [("f3.png", (48, 64), "no frame has this name"), ("f2.png", (24, 32), "it is 32x24, but")],
)
def test_a_map_that_fits_no_frame_is_named(folder, tmp_path, capsys, name, shape, words):
    (tmp_path / "masks").mkdir()
    cv2.imwrite(str(tmp_path / "masks" / name), np.zeros(shape, np.uint8))
    command = ["import", "images", folder, tmp_path / "run", "--classes", tmp_path / "masks"]
    assert main(list(map(str, command))) == 1
    assert f"{name}: {words}" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_video_keeps_its_own_times_and_its_pixels(tmp_path):
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10)
        stream.width, stream.height, stream.pix_fmt = 64, 48, "bgr0"
        for tick in (3, 4, 7):
            frame = av.VideoFrame.from_ndarray(picture(tick), format="rgb24")
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with imported("video", tmp_path / "clip.mkv", tmp_path / "run") as run:
        frames = list(run.frames("camera"))
    assert np.diff([frame.stamp_ns for frame, _ in frames]).tolist() == [10**8, 3 * 10**8]
    for tick, (_, pixels) in zip((3, 4, 7), frames, strict=True):
        assert np.array_equal(pixels, picture(tick))


@pytest.mark.parametrize(("stored", "channels"), [("gray16le", 0), ("gbrp16le", slice(3))])
def test_a_video_of_over_8_bits_keeps_them(tmp_path, stored, channels):
    pixels = np.random.default_rng(0).integers(0, 1 << 16, (48, 64, 3), np.uint16)[..., channels]
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10)
        stream.width, stream.height, stream.pix_fmt = 64, 48, stored
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.copy(), format=stored)))
        container.mux(stream.encode())
    with imported("video", tmp_path / "clip.mkv", tmp_path / "run") as run:
        [(_, found)] = run.frames("camera")
    assert np.array_equal(found, pixels)


def test_what_is_no_video_is_named(tmp_path, capsys):
    (tmp_path / "clip.mp4").write_bytes(b"not a video" * 100)
    assert main(["import", "video", str(tmp_path / "clip.mp4"), str(tmp_path / "run")]) == 1
    assert "clip.mp4: it is not a readable video" in capsys.readouterr().err
