"""Masks of classes and objects: other tools' figures, the rules, and COCO's files of masks."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from map_scenes import expected, maps, play
from pycocotools import mask as coco_mask
from scoring_fixtures import SIZE, evaluate

from reeds_ros.errors import DataError, UsageError
from reeds_ros.scoring.files import score_files
from reeds_ros.scoring.metrics.edges import rpx_edge_agreement
from reeds_ros.scoring.metrics.masks import Confusion, Runs
from reeds_ros.truth import Truth

SEMANTIC, INSTANCE = "semantic_segmentation", "instance_segmentation"


@pytest.fixture(scope="module")
def arc(data):
    """The true and the shifted mask, their depth, and the figures."""
    folder = data / "rgbd_masks_arc2017"
    paths = folder / "instances.png", folder / "computed_shifted_instances.png"
    masks = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED).astype(np.uint16) for path in paths]
    return paths, masks, np.load(folder / "data.npz")["depth"], expected(data, folder.name)


def score(folder, task, true, own, **options):
    for name, rows in (("true", true), ("own", own)):
        np.save(folder / name, np.array(rows))
    return score_files(task, folder / "true.npy", folder / "own.npy", options)["metrics"]


def bands(*ids):
    return np.tile(np.uint16(ids).repeat(SIZE[0] // len(ids)), (SIZE[1], 1))


def test_rpx_s_miou_and_its_cross_check_are_reproduced(data, arc):
    paths, masks, _, figures = arc
    check = json.loads((paths[0].parent / "expected.json").read_text())["cases"][0]["cross_check"]
    semantic, instance = (score_files(task, *paths)["metrics"] for task in (SEMANTIC, INSTANCE))
    assert semantic["rpx_miou"] == instance["rpx_miou"] == pytest.approx(figures["miou"]["miou"])
    assert semantic["miou"] == pytest.approx(check["mean_over_ids_in_either"])
    _, both, either, _ = Confusion.of(*map(Runs.of, masks)).by_id()
    assert both / either == pytest.approx(check["iou_per_id_0_to_9"])


@pytest.mark.parametrize("task", [SEMANTIC, INSTANCE])
def test_rpx_s_stability_and_edge_figures_are_reproduced(arc, tmp_path, task):
    _, masks, depth_m, figures = arc
    truth = Truth(maps=[maps("classes", masks[:1]), maps("instances", masks[:1])])
    truth = replace(truth, maps=[*truth.maps, maps("depth", [np.float32(depth_m)])])
    size = depth_m.shape[::-1]
    (row,) = evaluate(tmp_path, truth, play("own", task, masks, size=size))
    assert row["robustness"]["rpx_ts"] == pytest.approx(figures["TS of the two masks"]["ts"])
    assert row["robustness"]["rpx_sgc"] == pytest.approx(figures["SGC threshold 0.1"]["sgc_score"])


@pytest.mark.parametrize("threshold_m", [0.1, 0.01])
def test_rpx_s_edge_shares_are_reproduced(arc, threshold_m):
    _, masks, depth_m, figures = arc
    precision, recall = rpx_edge_agreement(masks[0], depth_m, threshold_m)
    score = 2 * precision * recall / (precision + recall)
    own = {"sgc_score": score, "precision": precision, "recall": recall, "num_samples": 1}
    assert own == pytest.approx(figures[f"SGC threshold {threshold_m}"])


def test_coco_s_mask_ap_is_reproduced(data):
    folder = data / "detection_coco"
    case = json.loads((folder / "expected.json").read_text())["cases"][1]
    paths = (folder / case["inputs"][key] for key in ("gt", "detections"))
    metrics = score_files(INSTANCE, *paths)["metrics"]
    own = {key: metrics[key.lower()] for key in case["figures"]}
    assert (len(own), own) == (12, pytest.approx(case["figures"], rel=1e-6))
    assert all(round(own[key], 3) == case["published"][key] for key in own)


@given(st.integers(0, 999))
def test_runs_give_the_confusion_that_counting_pixels_gives(seed):
    true, own = np.random.default_rng(seed).integers(-1, 3, (2, 5, 4)).repeat(seed % 3 + 1, axis=2)
    pairs, counts = np.unique(np.c_[true.ravel(), own.ravel()], axis=0, return_counts=True)
    assert np.array_equal(
        np.transpose(Confusion.of(Runs.of(true), Runs.of(own))), np.c_[pairs, counts]
    )


def test_classes_are_pooled_over_the_frames_and_rpx_s_are_not(tmp_path):
    truth = Truth(maps=[maps("classes", [bands(0, 1, 1, 1), bands(0, 0, 0, 1)])])
    (row,) = evaluate(tmp_path, truth, play("own", SEMANTIC, [bands(1), bands(0, 0, 0, 1)]))
    keys = ("miou", "worst_class_iou", "pixel_accuracy", "rpx_miou")
    wanted = [(3 / 4 + 4 / 5) / 2, 3 / 4, 7 / 8, (3 / 8 + 1) / 2]
    assert [row["metrics"][key] for key in keys] == pytest.approx(wanted)


def test_a_class_that_the_truth_does_not_name_is_wrong_but_adds_no_term(tmp_path):
    truth = replace(maps("classes", [bands(0, 1)]), class_names={0: "a", 1: "b", 2: "c"})
    plays = [play(f"says_{n}", SEMANTIC, [bands(0, 0, 1, n)]) for n in (2, 9)]
    rows = evaluate(tmp_path, Truth(maps=[truth]), *plays)
    assert [row["metrics"]["miou"] for row in rows] == [1.5 / 3, 1.5 / 2]
    assert ["unknown_classes" in row["unscored"] for row in rows] == [False, True]


def test_a_label_to_ignore_is_a_whole_number(tmp_path):
    with pytest.raises(UsageError, match="ignore_label must be a whole number"):
        score(tmp_path, SEMANTIC, [[1]], [[1]], ignore_label=2.5)


def test_unlabelled_pixels_are_left_out_but_an_answer_cannot_leave_any(tmp_path):
    assert score(tmp_path, SEMANTIC, [[1, -1, 255]], [[1, 2, 2]], ignore_label=255)["miou"] == 1
    assert score(tmp_path, SEMANTIC, [[1, 1]], [[1, -1]])["miou"] == 0.5


def test_objects_are_paired_whatever_their_ids_and_a_false_one_costs(tmp_path):
    true, own = [[1, 1, 1, 1, 0, 2, 2, 0, 3]], [[7, 7, 7, 0, 0, 1, 1, 5, 0]]
    metrics = score(tmp_path, INSTANCE, true, own)
    wanted = {"miou": 1.75 / 4, "true_miou": 1.75 / 3, "pq": 1.75 / 3, "recall": 2 / 3}
    assert {key: metrics[key] for key in wanted} == pytest.approx(wanted)
    assert score(tmp_path, INSTANCE, [[0]], [[1]])["miou"] is None


def test_a_missing_file_is_all_wrong_and_another_size_is_refused(tmp_path):
    for name in ("true/1", "true/2", "own/1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(f"{tmp_path / name}.png", np.ones((2, 3), np.uint8))
    result = score_files(SEMANTIC, tmp_path / "true", tmp_path / "own")
    assert (result["metrics"]["miou"], "missing_estimates" in result["unscored"]) == (0.5, True)
    with pytest.raises(DataError, match=r"own.npy: it is 1x1, but its truth is 2x1"):
        score(tmp_path, SEMANTIC, [[1, 1]], [[1]])


@pytest.mark.parametrize(
    "mask", [np.float32(bands(1)), bands(1)[1:], np.arange(19200, dtype="u2").reshape(120, 160)]
)
def test_floats_another_size_and_too_many_ids_are_invalid(tmp_path, mask):
    truth = Truth(maps=[maps("instances", [bands(1)])])
    assert evaluate(tmp_path, truth, play("own", INSTANCE, [mask]))[0]["status"] == "invalid_output"


SQUARE = [[2, 2, 12, 2, 12, 12, 2, 12]]
CODED = coco_mask.frPyObjects(SQUARE, 20, 30)[0]["counts"].decode()


def coco_ap(folder, segmentation, **fields):
    mask = {"image_id": 1, "category_id": 1}
    truth = {
        "images": [{"id": 1, "width": 30, "height": 20}],
        "categories": [{"id": 1, "name": "boat"}],
        "annotations": [mask | {"segmentation": SQUARE, "bbox": [2, 2, 10, 10]}],
    }
    results = [mask | {"segmentation": segmentation, "score": 1} | fields]
    (folder / "true.json").write_text(json.dumps(truth))
    (folder / "own.json").write_text(json.dumps(results), "utf-8-sig")
    return score_files(INSTANCE, folder / "true.json", folder / "own.json")["metrics"]["ap"]


def test_polygons_and_both_kinds_of_run_lengths_are_the_same_mask(tmp_path):
    runs = [{"size": [20, 30], "counts": each} for each in (CODED, [42, *[10] * 19, 368])]
    assert [coco_ap(tmp_path, each) for each in (SQUARE, *runs, [])] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("segmentation", "fields", "message"),
    [
        ([[1, 2, 3]], {}, "odd count"),
        ([[0, 0, 1e9, 0, 5, 5]], {}, "longer or farther"),
        ({"size": [30, 20], "counts": [600]}, {}, "its mask's size is"),
        ({"size": [20, 30], "counts": [599]}, {}, "do not fill"),
        ({"size": [20, 30], "counts": "~"}, {}, "not COCO's compressed text"),
        (SQUARE, {"score": None}, "no score"),
        (SQUARE, {"image_id": 2}, "not among the truth's images"),
    ],
)
def test_a_bad_mask_is_named(tmp_path, segmentation, fields, message):
    with pytest.raises(DataError, match=rf"own.json.*\[0\].*{message}"):
        coco_ap(tmp_path, segmentation, **fields)


@given(st.integers(0, len(CODED)), st.integers(0, 2), st.text("0:OPo`é ", max_size=8))
def test_damaged_run_lengths_are_scored_or_refused(tmp_path_factory, at, cut, text):
    damaged = {"size": [20, 30], "counts": CODED[:at] + text + CODED[at + cut :]}
    try:
        assert 0 <= coco_ap(tmp_path_factory.getbasetemp(), damaged) <= 1
    except DataError as error:
        assert "own.json" in str(error)  # noqa: PT017 - either outcome is right
