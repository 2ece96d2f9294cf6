"""The tasks that ask about pictures, against RPX's own figures, and the files that they read."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.errors import DataError, UsageError
from reeds_ros.scoring.files import score_files


def expected(folder, name):
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    return next(case for case in cases if case["name"] == name)


def check(result, figures, keys, rel=1e-6):
    for ours, theirs in keys.items():
        assert result["metrics"][ours] == pytest.approx(figures[theirs], rel=rel), ours


def score(folder, task, truth, estimate, suffixes=(".txt", ".txt"), **options):
    """Each side is text, an array of rows, or something for JSON."""
    paths = folder / f"truth{suffixes[0]}", folder / f"estimate{suffixes[1]}"
    for path, content in zip(paths, (truth, estimate), strict=True):
        if isinstance(content, np.ndarray):
            np.savetxt(path, content)
        else:
            path.write_bytes(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )
    return score_files(task, *paths, options)


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("task", ["grounding", "vqa"])
def test_boxes_in_shares_and_pictures_of_no_size_are_remarked_on(tmp_path, task):
    (truth := tmp_path / "asked.jsonl").write_text('{"text": "it", "boxes": [[10, 10, 50, 50]]}')
    (own := tmp_path / "answers.jsonl").write_text('{"bbox": [0.1, 0.1, 0.5, 0.5]}')
    unscored = score_files(task, truth, own)["unscored"]
    assert "shares of the picture" in unscored["tiny_boxes"]
    assert ("unknown_sizes" in unscored) == (task == "vqa")


def test_vqa_gives_the_figures_of_rpx(data):
    folder = data / "rpx_protocol"
    result = score_files("vqa", folder / "vqa_t5.jsonl", folder / "computed_vqa_boxes.json")
    figures = expected(folder, "VQA boxes")["figures"]
    assert result["frames_scored"] == figures["count"] == figures["bbox_count"]
    keys = {
        "accuracy": "bbox_accuracy_at_0_5",
        "accuracy25": "bbox_accuracy_at_0_25",
        "accuracy75": "bbox_accuracy_at_0_75",
        "accuracy50_95": "bbox_mean_accuracy_50_95",
        "iou": "bbox_mean_iou",
        "giou": "bbox_mean_giou",
        "valid_giou": "bbox_mean_giou_valid",
        "centre_accuracy": "bbox_center_in_gt_accuracy",
        "answer_rate": "parse_rate",
        "valid_rate": "bbox_validity_rate",
    }
    check(result, figures, keys)


@pytest.mark.parametrize("name", ["boats_4k", "swimmers_1080p"])
@pytest.mark.parametrize("least", [0, 0.5])
def test_detection_and_grounding_give_the_figures_of_rpx(data, tmp_path, name, least):
    folder = data / "maritime_seadronessee" / name
    figures = expected(folder, f"RPX per-image mean, score >= {least}")["figures"]
    boxes = json.loads((folder / "detections_coco.json").read_text())
    files = folder / "gt_coco.json", tmp_path / "boxes.json"
    files[1].write_text(json.dumps([box for box in boxes if box["score"] >= least]))
    detection = score_files("open_vocabulary_detection", *files)
    check(detection, figures, {f"rpx_{key}": key for key in ("f1", "precision", "recall")})
    assert detection["metrics"]["f1"] == score_files("detection_2d", *files)["metrics"]["f1"]
    keys = {"accuracy": "grounding_acc", "iou": "grounding_iou"}
    check(score_files("grounding", *files), figures, keys | {f"rpx_{k}": keys[k] for k in keys})


def test_relative_pose_gives_the_figures_of_rpx_and_of_scipy(data, tmp_path):
    folder = data / "rgbd_7scenes"
    poses = np.array([np.loadtxt(path) for path in sorted(folder.glob("*.pose.txt"))])
    rows = (np.linalg.inv(poses[:-4]) @ poses[4:])[:, :3].reshape(-1, 12)
    result = score(tmp_path, "relative_pose", rows[1:], rows[:-1])
    case = expected(folder, "relative pose")
    keys = {
        "rpx_rotation_error_deg": "rotation_error_deg",
        "translation_error_m": "translation_error_m",
        "direction_error_deg": "translation_angular_deg",
        "rpx_direction_error_deg": "translation_angular_deg",
        "pose_error_deg": "pose_error_max_deg",
        "rpx_pose_error_deg": "pose_error_max_deg",
    }
    check(result, case["figures"], keys)
    check(result, case["cross_check"], {"rotation_error_deg": "rotation_error_deg"})


def test_sparse_depth_gives_the_figures_of_rpx(data, tmp_path):
    folder = data / "rgbd_7scenes"

    def points(frame, shift):
        depths_mm = cv2.imread(str(folder / f"frame-{frame:06}.depth.png"), cv2.IMREAD_UNCHANGED)
        v, u = np.mgrid[20:480:40, 20 + shift : 640 : 40].reshape(2, -1)
        return np.c_[u, v, depths_mm[v, u] / 1000][
            np.isin(depths_mm[v, u], (0, 65535), invert=True)
        ]

    result = score(tmp_path, "sparse_depth", points(5, 0), points(0, 1))
    keys = {"rpx_rmse_m": "sparse_rmse", "rpx_absrel": "sparse_absrel"}
    check(result, expected(folder, "sparse depth")["figures"], keys, rel=1e-4)


def test_keypoint_matching_gives_the_figures_of_rpx(data):
    file = data / "stereo_motorcycle/computed_keypoints.json"
    keys = {"accuracy": "keypoint_acc", "error_px": "mean_match_error"}
    check(
        score_files("keypoint_matching", file, file),
        expected(file.parent, "keypoint matching")["figures"],
        keys | {f"rpx_{key}": keys[key] for key in keys},
    )


def test_the_areas_under_the_pose_curves(tmp_path):
    def row(stamp, turn_deg, x):
        half_rad = np.radians(turn_deg / 2)
        return f"{stamp} {x} 0 0 0 0 {np.sin(half_rad)} {np.cos(half_rad)}\n"

    truth = row(1, 0, 1) + row(2, 0, 0) + row(3, 0, 1)
    metrics = score(tmp_path, "relative_pose", truth, row(2, 8, 0) + row(1, 2, 5))["metrics"]
    assert metrics["rotation_error_deg"] == pytest.approx((2 + 8 + 180) / 3)
    assert metrics["translation_error_m"] == pytest.approx(2)
    # A camera that stood still has no direction to get wrong, but RPX charges 180 degrees.
    assert (metrics["direction_error_deg"], metrics["rpx_direction_error_deg"]) == (90, 120)
    assert [metrics[f"auc{n}"] for n in (5, 10, 20)] == pytest.approx([0.6 / 3, 1 / 3, 1.5 / 3])
    assert metrics["rpx_auc10"] == pytest.approx((99 - 19.5) / 99 / 3)


def test_a_match_counts_by_its_motion_and_only_near_a_true_one(tmp_path):
    truth = np.array([[100, 100, 110, 100], [300, 100, 310, 100]])
    near_and_far = np.array([[105, 100, 115, 101], [200, 300, 310, 100]])
    metrics = score(tmp_path, "keypoint_matching", truth, near_and_far)["metrics"]
    assert (metrics["accuracy"], metrics["coverage"], metrics["error_px"]) == (0.5, 0.5, 1)
    assert (
        score(tmp_path, "keypoint_matching", truth[:1], near_and_far)["metrics"]["rpx_accuracy"]
        == 0
    )
    far = score(tmp_path, "keypoint_matching", truth[1:], near_and_far[1:])["metrics"]
    assert (far["accuracy"], far["error_px"], far["rpx_accuracy"]) == (0, None, 1)


def test_a_flood_of_guesses_gains_nothing(tmp_path):
    truth = np.array([[100, 100, 110, 100]])
    guesses = np.array([[100, 100, end, 100] for end in range(300)])
    assert score(tmp_path, "keypoint_matching", truth, guesses)["metrics"]["accuracy"] == 0
    late = np.r_[guesses + 500, truth]
    result = score(tmp_path, "keypoint_matching", truth, late, max_matches=300)
    assert (result["metrics"]["accuracy"], result["metrics"]["rpx_accuracy"]) == (0, 1)
    assert result["unscored"]["excess_matches"].endswith(": 1")


def test_leaving_out_a_depth_never_pays(tmp_path):
    truth = np.array([[10, 10, 2], [50, 10, 4], [90, 10, 40]])

    def rmse_m(*second):
        rows = np.array([[12, 10, 2], *second])
        return score(tmp_path, "sparse_depth", truth, rows, max_depth_m=10)["metrics"]["rmse_m"]

    assert rmse_m([50, 10, 4]) == 0
    assert rmse_m([50, 10, 9]) == pytest.approx(5 / 2**0.5)
    worst_m = pytest.approx(6 / 2**0.5)
    assert [rmse_m(), rmse_m([50, 12.1, 4]), rmse_m([50, 10, 0]), rmse_m([50, 10, 1e9])] == [
        worst_m
    ] * 4
    unscored = score(tmp_path, "sparse_depth", truth, truth, max_depth_m=1)
    assert set(unscored["metrics"].values()) == {None}
    with pytest.raises(UsageError, match="must be less than max_depth_m"):
        score(tmp_path, "sparse_depth", truth, truth, min_depth_m=2000)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".csv", "\ufeffu,v,depth\r\n10,20,1.5\r\n\r\n3e1,40,25E-1\r\n"),
        (".csv", "depth (m);x;y\n1,5;10;20\n2,5;30;40\n"),
        (".txt", "# made up\n10 20 1.5\n30\t40\t2.5"),
        (".json", '\ufeff{"coordinates": [[10, 20], [3e1, 40]], "depths": [1.5, 2.5]}'),
    ],
)
def test_points_are_read_as_people_save_them(tmp_path, suffix, text):
    truth = np.array([[10, 20, 1.5], [30, 40, 2.5]])
    assert score(tmp_path, "sparse_depth", truth, text, (".txt", suffix))["metrics"]["rmse_m"] == 0


QUESTION = {
    "id": "q",
    "text": "it",
    "labels": ["a", "b"],
    "box_labels": ["a"],
    "boxes": [[0, 0, 9, 9]],
}


def test_grounding_takes_the_best_box_and_rpx_the_first(tmp_path):
    answer = {"id": "q", "boxes": [[20, 20, 30, 30], [0, 0, 9, 9]], "scores": [0.2, 0.9]}
    result = score(tmp_path, "grounding", jsonl(QUESTION), jsonl(answer), (".jsonl",) * 2)
    assert result["metrics"] == {"accuracy": 1, "iou": 1, "rpx_accuracy": 0, "rpx_iou": 0}


def test_a_box_of_another_class_is_false(tmp_path):
    answer = {"id": "q", "boxes": [[0, 0, 9, 9]] * 3, "box_labels": ["A", "b", "a"]}
    files = jsonl(QUESTION), jsonl(answer), (".jsonl",) * 2
    result = score(tmp_path, "open_vocabulary_detection", *files)
    assert (result["metrics"]["precision"], result["metrics"]["recall"]) == (1 / 3, 1)
    assert result["unscored"]["unknown_classes"].endswith(": 1")


@pytest.mark.parametrize(
    ("task", "truth", "estimate", "suffixes", "message"),
    [
        ("vqa", jsonl(QUESTION), {"x": None}, (".jsonl", ".json"), "no question .* has the id 'x'"),
        ("vqa", jsonl(QUESTION), {"q": [1]}, (".jsonl", ".json"), "q: .* at least 4"),
        ("vqa", jsonl(QUESTION), jsonl({"id": "q"}), (".jsonl",) * 2, "line 1: it needs bbox"),
        ("vqa", jsonl(QUESTION), jsonl(QUESTION) * 2, (".jsonl",) * 2, "line 2: .* twice"),
        ("sparse_depth", "1 2 3", "1 2 3\n4 5 x", (".txt",) * 2, "line 2: its depth 'x'"),
        ("keypoint_matching", "1 2 3", "", (".txt",) * 2, "line 1: it has no column v1"),
        ("keypoint_matching", {"points0": [[1, 2]], "points1": []}, "", (".json",) * 2, "differ"),
        (
            "relative_pose",
            "1 0 0 0 0 0 0 1",
            "2 0 0 0 0 0 0 1",
            (".txt",) * 2,
            "none of its stamps",
        ),
    ],
)
def test_a_fault_in_a_file_is_named(tmp_path, task, truth, estimate, suffixes, message):
    with pytest.raises(DataError, match=message):
        score(tmp_path, task, truth, estimate, suffixes)


@pytest.mark.parametrize("task", ["vqa", "grounding", "open_vocabulary_detection"])
@given(box=st.lists(st.floats() | st.integers(-9, 9), min_size=4, max_size=4))
def test_any_box_in_a_file_gives_finite_figures(tmp_path_factory, task, box):
    files = jsonl(QUESTION), jsonl({"id": "q", "bbox": box, "box_labels": ["a"]}), (".jsonl",) * 2
    metrics = score(tmp_path_factory.getbasetemp(), task, *files)["metrics"]
    assert all(-1 <= value <= 1 for value in metrics.values() if value is not None)


NUMBERS = st.floats() | st.integers() | st.integers(-9, 9)
VALUES = st.recursive(
    NUMBERS | st.none() | st.booleans() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=8,
)
CELLS = NUMBERS.map(str) | st.sampled_from(["", "u", "depth", "visible", "#", '"', "1,5", "\0"])
TABLES = st.builds(
    lambda rows, gap: "\n".join(map(gap.join, rows)),
    st.lists(st.lists(CELLS, min_size=2, max_size=5), max_size=3),
    st.sampled_from(" ,;\t"),
)


def changed(**good):
    changes = st.dictionaries(st.sampled_from(sorted(good)), VALUES, max_size=2)
    return changes.map(lambda each: good | each)


def is_scored_or_refused(folder, task, truth, estimate, suffixes):
    try:
        metrics = score(folder, task, truth, estimate, suffixes)["metrics"]
    except DataError as error:
        return str(folder) in str(error)
    return all(np.isfinite(value) for value in metrics.values() if value is not None)


@given(changed(id="q", bbox=None, boxes=[[0, 0, 9, 9]], box_labels=["a"], scores=[1]))
def test_any_line_of_answers_is_scored_or_refused(tmp_path_factory, answer):
    files = jsonl(QUESTION), jsonl(answer), (".jsonl",) * 2
    for task in ("vqa", "open_vocabulary_detection"):
        assert is_scored_or_refused(tmp_path_factory.getbasetemp(), task, *files)


@given(
    TABLES
    | changed(
        coordinates=[[1, 2]], depths=[3], points0=[[1, 2]], points1=[[3, 4]], visibility=[True]
    )
)
def test_any_file_of_points_is_scored_or_refused(tmp_path_factory, content):
    folder = tmp_path_factory.getbasetemp()
    suffix = ".txt" if isinstance(content, str) else ".json"
    for task, good in (("sparse_depth", "1 2 3"), ("keypoint_matching", "1 2 3 4")):
        assert is_scored_or_refused(folder, task, good, content, (".txt", suffix))
        assert is_scored_or_refused(folder, task, content, good, (suffix, ".txt"))
