import json
import os
import shutil

import cv2
import numpy as np
import pytest
from log_fixtures import reeds

from reeds_ros.log import open_run

TOPIC = "/camera/image"
START_NS = 10**18


@pytest.fixture
def source(tmp_path):
    """Made-up data, listed out of order, beside files that are not its truth."""
    folder = tmp_path / "source"
    (folder / "images").mkdir(parents=True)
    for number in (7, 3, 5):
        cv2.imwrite(str(folder / f"images/{number}.jpg"), np.full((24, 40, 3), number, np.uint8))
    box = {"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4]}
    truth = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 24} for n in (7, 3, 5)
        ],
        "categories": [{"id": 1, "name": "buoy"}],
        "annotations": [box],
    }
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "scored.json").write_text(json.dumps({**truth, "annotations": [{**box, "score": 1}]}))
    (folder / "results.json").write_text(json.dumps([{**box, "score": 1}]))
    return folder


@pytest.fixture
def imported(tmp_path, capsys):
    def run(source, *options, name="run"):
        code, _, err = reeds(capsys, "import", "coco", source, tmp_path / name, *options)
        assert (code, err) == (0, "")
        return open_run(tmp_path / name)

    return run


def test_the_real_data_set(data, imported):
    source = data / "maritime_seadronessee/swimmers_1080p"
    run = imported(source, "--rate-hz", "2")
    stored = [run.deserialize(message).data.tobytes() for message in run.messages([TOPIC])]
    assert stored == [path.read_bytes() for path in sorted((source / "images").iterdir())]
    assert list(run.stamps(TOPIC)) == [START_NS + n * 500_000_000 for n in range(60)]
    assert (run.streams[TOPIC].rate_hz, run.frame_format(TOPIC).shape) == (2, (1080, 1920, 3))
    truth = run.truth().boxes_2d[TOPIC]
    assert (len(truth.stamps_ns), len(truth.boxes), truth.class_names[1]) == (60, 438, "swimmer")


def test_frames_are_in_order_of_id_and_boxes_follow_them(source, imported):
    run = imported(source, "--labelled-by", "a model")
    assert run.roles == {"camera": TOPIC}
    assert [pixels[0, 0, 0] for _, pixels in run.frames(TOPIC)] == [3, 5, 7]
    truth = run.truth().boxes_2d[TOPIC]
    assert truth.stamps_ns.tolist() == [START_NS + n * 10**9 for n in range(3)]
    assert truth.boxes["stamp_ns"].tolist() == [START_NS + 2 * 10**9]
    assert (truth.boxes["xywh_px"].tolist(), truth.labelled_by) == ([[1, 2, 3, 4]], "a model")


def test_every_layout_gives_the_same_run(source, imported, tmp_path):
    def names(run):
        return run.id, run.revision, run.calibration_hash, run.truth_hash

    first = names(imported(source))
    (source / "images").rename(tmp_path / "pictures")
    assert (
        names(imported(source / "truth.json", "--images", tmp_path / "pictures", name="b")) == first
    )
    (tmp_path / "pictures").rename(source / "val2017")
    (source / "annotations").mkdir()
    (source / "truth.json").rename(source / "annotations/instances_val2017.json")
    assert names(imported(source, name="c")) == first


def edit(old, new):
    def damage(folder):
        file = folder / "truth.json"
        file.write_text(file.read_text().replace(old, new, 1))

    return damage


def resize(folder):
    cv2.imwrite(str(folder / "images/7.jpg"), np.zeros((24, 80, 3), np.uint8))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "images/3.jpg").unlink(), "3.jpg: the image is missing (1 of the 3"),
        (lambda f: shutil.rmtree(f / "images"), "give their --images DIR"),
        (lambda f: os.truncate(f / "images/5.jpg", 630), "5.jpg: the JPEG is truncated or corrupt"),
        (resize, "7.jpg: is 80x24 8-bit rgb, but 3.jpg is 40x24"),
        (lambda f: (resize(f), edit("40", "80")(f)), "id 7: 7.jpg is 80x24, but 3.jpg is 40x24"),
        (edit("40", "80"), "id 7: it gives 7.jpg as 80x24, but that file is 40x24"),
        (edit("7.jpg", ""), "id 7: it has no usable file_name"),
        (edit("{", ""), "truth.json, line 1"),
        (lambda f: (f / "truth.json").unlink(), "has no JSON file of COCO truth"),
        (
            lambda f: shutil.copy(f / "truth.json", f / "b.json"),
            "several files of COCO truth (b.json",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(source, tmp_path, capsys, damage, message):
    damage(source)
    code, _, err = reeds(capsys, "import", "coco", source, tmp_path / "run")
    assert code == 1
    assert message in err
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("name", "rate", "message"),
    [
        ("source", "1", "already exists"),
        ("run", "1e12", "is outside"),
        ("run", "1e-12", "is outside"),
    ],
)
def test_wrong_use_is_refused(source, tmp_path, capsys, name, rate, message):
    code, _, err = reeds(capsys, "import", "coco", source, tmp_path / name, "--rate-hz", rate)
    assert code == 2
    assert message in err
