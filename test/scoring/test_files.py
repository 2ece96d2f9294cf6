"""The figures that evo, KITTI's tool, pycocotools and RPX gave for other people's files."""

import json
from functools import cache

import numpy as np
import pytest

from reeds_ros.geometry.alignment import Alignment, align
from reeds_ros.geometry.poses import marks_every
from reeds_ros.scoring.files import score_files
from reeds_ros.scoring.metrics.pose_errors import (
    absolute_errors,
    drift,
    relative_errors,
)
from reeds_ros.scoring.metrics.pose_pairs import paired_poses

STATISTICS = {
    "rmse": lambda errors: np.sqrt(np.mean(errors**2)),
    "mean": np.mean,
    "median": np.median,
    "std": np.std,
    "min": np.min,
    "max": np.max,
    "sse": lambda errors: np.sum(errors**2),
}
RPE_KEYS = {(1, "frames"): "rpe", (10, "frames"): "rpe_10_frames", (100, "m"): "rpe_100m"}
MARITIME = ["maritime_seadronessee/swimmers_1080p", "maritime_seadronessee/boats_4k"]

poses_of = cache(paired_poses)


@cache
def scores_of(task, truth, estimate, alignment):
    return score_files(task, truth, estimate, {"align": alignment})


def cases(folder):
    return json.loads((folder / "expected.json").read_text())["cases"]


def close(value):
    return pytest.approx(value, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(("name", "count"), [("trajectories", 28), ("camera_kitti_06", 2)])
def test_every_trajectory_figure_is_reproduced(data, name, count):
    assert len(cases(data / name)) == count
    for case in cases(data / name):
        options, figures = case["options"], case["figures"]
        paths = [data / name / case["inputs"][key] for key in ("gt", "estimate")]
        alignment = Alignment(options["align"])
        metrics = scores_of("odometry", *paths, alignment)["metrics"]
        estimate, truth, _ = poses_of(*paths)
        estimate, _ = align(estimate, truth, alignment)
        if "segments" in figures:
            assert metrics["drift_percent"] == close(figures["translation_percent"])
            assert metrics["drift_deg_per_m"] == close(figures["rotation_deg_per_m"])
            assert len(drift(estimate, truth).percent) == figures["segments"]
            continue
        if "delta" in options:
            delta, key = options["delta"], RPE_KEYS[options["delta"], options["unit"]]
            marks = marks_every(delta, estimate) if key == "rpe_100m" else slice(0, None, delta)
            errors = relative_errors(estimate, truth, marks)
        else:
            key, errors = "ate", absolute_errors(estimate, truth)
            assert metrics["scale"] == close(figures["scale"])
            by_default = scores_of("odometry", *paths, Alignment.SIM3)["metrics"]
            assert by_default[f"ate_{alignment}_rmse_m"] == close(figures["translation_m"]["rmse"])
        for kind, values in errors._asdict().items():
            assert len(values) == figures["pairs"], case["name"]
            own = {statistic: of(values) for statistic, of in STATISTICS.items()}
            assert own == close(figures[kind]), case["name"]
            assert metrics[f"{key}_rmse_{kind.partition('_')[2]}"] == close(figures[kind]["rmse"])


@pytest.mark.parametrize("name", ["detection_coco", *MARITIME])
def test_every_coco_box_figure_is_reproduced(data, tmp_path, name):
    case = cases(data / name)[0]
    truth, estimate = (data / name / case["inputs"][key] for key in ("gt", "detections"))
    by_class = case["figures"].pop("AP_per_category_id", {})
    metrics = score_files("detection_2d", truth, estimate)["metrics"]
    assert len(case["figures"]) == 12
    for key, value in case["figures"].items():
        assert metrics[key.lower()] == (None if value == -1 else close(value)), key
    whole = json.loads(truth.read_text())
    for class_id, value in by_class.items():
        own = [box for box in whole["annotations"] if box["category_id"] == int(class_id)]
        (tmp_path / "one.json").write_text(json.dumps(whole | {"annotations": own}))
        ap = score_files("detection_2d", tmp_path / "one.json", estimate)["metrics"]["ap"]
        assert ap == (None if value is None else close(value))


@pytest.mark.parametrize("number", [1, 2], ids=["all", "confident"])
@pytest.mark.parametrize("name", MARITIME)
def test_rpx_per_image_means_are_reproduced(data, tmp_path, name, number):
    case = cases(data / name)[number]
    boxes = json.loads((data / name / "detections_coco.json").read_text())
    kept = [box for box in boxes if box["score"] >= case["options"]["min_score"]]
    (tmp_path / "kept.json").write_text(json.dumps(kept))
    result = score_files("detection_2d", data / name / "gt_coco.json", tmp_path / "kept.json")
    for key in ("precision", "recall", "f1"):
        assert result["metrics"][f"rpx_{key}"] == close(case["figures"][key])
