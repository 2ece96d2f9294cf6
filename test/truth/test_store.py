import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scoring_fixtures import TOPIC, box_truth, pose_truth, stamps, voyage

from reeds_ros.errors import DataError
from reeds_ros.truth import Truth, read_truth, write_truth

BOXES = box_truth({0: [(1, (1, 2, 3, 4)), (2, (5, 6, 7, 8))], 2: []}, {1: "båt", 2: "buoy"})
TRUTH = Truth(pose_truth(voyage(5)).poses, BOXES.boxes_2d)


@pytest.fixture
def folder(tmp_path):
    write_truth(tmp_path, TRUTH)
    return tmp_path


def test_truth_comes_back_as_it_was_written(folder):
    truth = read_truth(folder)
    assert truth.poses.frame_id == "base_link"
    assert np.array_equal(truth.poses.trajectory.stamps_ns, stamps(5))
    assert np.array_equal(truth.poses.trajectory.world_from_body, voyage(5))
    boxes, written = truth.boxes_2d[TOPIC], TRUTH.boxes_2d[TOPIC]
    assert (boxes.class_names, boxes.labelled_by) == ({1: "båt", 2: "buoy"}, "made up")
    assert np.array_equal(boxes.stamps_ns, written.stamps_ns)
    assert np.array_equal(boxes.boxes, written.boxes)


def test_empty_truth_and_frames_with_no_box_come_back(tmp_path):
    write_truth(tmp_path / "none", Truth())
    assert read_truth(tmp_path / "none") == Truth()
    write_truth(tmp_path / "calm", box_truth({0: []}))
    assert len(read_truth(tmp_path / "calm").boxes_2d[TOPIC].boxes) == 0


def test_equal_truth_gives_equal_bytes(tmp_path):
    write_truth(tmp_path / "a", TRUTH)
    write_truth(tmp_path / "b", read_truth(tmp_path / "a"))
    a, b = ({p.name: p.read_bytes() for p in (tmp_path / name).iterdir()} for name in "ab")
    assert a == b


def test_truth_is_never_overwritten(folder):
    with pytest.raises(DataError, match="never overwritten"):
        write_truth(folder, Truth())
    assert read_truth(folder).poses is not None


def edit_index(folder, **changes):
    path = folder / "truth.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_unknown_keys_are_ignored_and_a_newer_format_is_refused(folder):
    edit_index(folder, depth={"a": 1})
    assert read_truth(folder).poses is not None
    edit_index(folder, format=2, poses="in another form")
    with pytest.raises(DataError, match="format 2 is newer"):
        read_truth(folder)


def test_the_index_names_no_file_outside_its_folder(folder):
    edit_index(folder, poses={"frame_id": "a", "poses": "../poses.npy"})
    with pytest.raises(DataError, match=r"truth.json, poses.poses"):
        read_truth(folder)


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        (pose_truth(voyage(3), stamps(3)[::-1]), "pose 0: the next stamp is earlier"),
        (pose_truth(voyage(3) * np.nan), "pose 0: a number is not finite"),
        (pose_truth(voyage(3) * 2), "pose 0: its rotation is not a rotation"),
        (box_truth({0: [(1, (0, 0, 1, 1)), (9, (0, 0, 1, 1))]}), "box 1: its class has no name"),
        (box_truth({0: [(1, (0, 0, -1, 1))]}), "box 0: its size is negative"),
        (
            Truth(boxes_2d={TOPIC: replace(BOXES.boxes_2d[TOPIC], stamps_ns=stamps(3)[1:])}),
            "box 0: its frame is not listed",
        ),
    ],
)
def test_senseless_truth_is_refused_before_anything_is_written(tmp_path, truth, words):
    with pytest.raises(DataError, match=words):
        write_truth(tmp_path / "truth", truth)
    assert not (tmp_path / "truth").exists()


def test_a_cut_file_is_named_and_damage_raises_nothing_else(folder):
    random = np.random.default_rng(0)
    for path in sorted(folder.iterdir()):
        whole = path.read_bytes()
        for length in (0, 9, len(whole) - 3):
            path.write_bytes(whole[:length])
            with pytest.raises(DataError, match=path.name):
                read_truth(folder)
        for _ in range(40):
            damaged = bytearray(whole)
            damaged[random.integers(len(whole))] = random.integers(256)
            path.write_bytes(damaged)
            with suppress(DataError):
                read_truth(folder)
        path.write_bytes(whole)
