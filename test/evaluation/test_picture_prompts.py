"""The six tasks that ask about pictures, through the nodes."""

import json
from pathlib import Path

import pytest
import wall_scene as wall

from reeds_ros.errors import DataError
from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run
from reeds_ros.log.given_truth import RunWithTruth
from reeds_ros.tasks import TASKS

ORACLES = Path(__file__).parents[1] / "wall_oracles.py"
CLASSES = {
    "open_vocabulary_detection": "Vocabulary",
    "grounding": "Grounding",
    "vqa": "Vqa",
    "sparse_depth": "Depth",
    "relative_pose": "Pose",
    "keypoint_matching": "Matches",
}
# Half the size, less 40 recorded rows above and below.
PRESETS = RIGHT, WORSE, SILENT = ("160x80@native", "160x80@20", "160x80@10")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return wall.wall_run(tmp_path_factory.mktemp("wall") / "run")


@pytest.fixture(scope="module")
def rows(run):
    specs = {task: f"{ORACLES}:{name}" for task, name in CLASSES.items()}
    results = evaluate(run, specs, out=run.with_name("out"), presets=PRESETS)["results"]
    assert {(row["status"], row["reason"]) for row in results} == {("ok", None)}
    return {(row["task"], row["preset"]): row for row in results}


@pytest.mark.parametrize("task", CLASSES)
def test_the_truth_is_perfect_a_worse_answer_worse_and_silence_worst(rows, task):
    right, worse, silent = (rows[task, p]["metrics"][TASKS[task].main_metric] for p in PRESETS)
    if TASKS[task].higher_is_better:
        assert 1 == right > worse > silent == 0
    else:
        assert 0 <= right < 1e-5 < 0.1 < worse < silent
    assert len({rows[task, preset]["frames_scored"] for preset in PRESETS}) == 1
    assert rows[task, RIGHT]["frames_scored"] >= 9


def test_the_truth_is_mapped_to_the_preset_exactly(rows):
    assert rows["vqa", RIGHT]["metrics"]["giou"] == pytest.approx(1)
    assert rows["keypoint_matching", RIGHT]["metrics"]["rpx_error_px"] < 1e-3
    assert rows["relative_pose", RIGHT]["metrics"]["translation_error_m"] < 1e-9
    assert rows["relative_pose", RIGHT]["metrics"]["auc5"] == pytest.approx(1)
    assert rows["sparse_depth", RIGHT]["metrics"]["density"] == 1


def test_a_question_whose_answer_is_cropped_away_is_counted_and_not_scored(rows):
    row = rows["grounding", RIGHT]
    assert (left_out := row["frames_offered"] - row["frames_scored"]) > 0
    assert row["unscored"]["questions_not_scored"].endswith(f": {left_out}")


def test_only_rpx_prefers_no_depth_to_a_poor_one(rows):
    worse, silent = (rows["sparse_depth", preset]["metrics"] for preset in (WORSE, SILENT))
    assert silent["rpx_rmse_m"] < worse["rpx_rmse_m"] < silent["rmse_m"]


@pytest.mark.parametrize("task", CLASSES)
def test_a_score_has_an_interval_and_is_told_apart_by_difficulty(rows, task):
    for preset in PRESETS:
        row = rows[task, preset]
        score, axis = row["metrics"][TASKS[task].main_metric], row["accuracy"]
        low, high = axis["interval"]
        assert low - 1e-9 <= score <= high + 1e-9
        levels = [axis[level] for level in ("easy", "medium", "hard")]
        assert min(levels) - 1e-9 <= score <= max(levels) + 1e-9


def test_a_plain_matcher_may_ask_where_the_true_matches_start(run):
    def match(first, second, pixels_px, intrinsics):
        numbers = map(wall.number_of, (first, second))
        return pixels_px, wall.seen_later(*numbers, intrinsics, pixels_px)

    (row,) = evaluate(run, match, task="keypoint_matching", presets=RIGHT)["results"]
    assert row["metrics"]["accuracy"] == 1


def test_the_report_draws_every_task(rows, run):
    report = (run.with_name("out") / "report.html").read_text()
    for caption in (
        "boat, buoy, sea_bird",
        "Where is the",
        "A bar goes",
        "far points",
        "are right",
    ):
        assert caption in report


def write_questions(path, box):
    lines = [
        {"question": "Is there a buoy?", "frame": 3, "boxes": [box], "bbox_format": "xywh"},
        {"question": "Which is the leftmost boat?", "frame": 3, "answer_bbox": [0, 100, 9, 109]},
        {"task": "grounding", "text": "the buoy", "frame": 4, "boxes": [[1, 2, 3, 4]]},
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_a_file_of_questions_takes_the_place_of_the_truth(run, tmp_path):
    file = write_questions(tmp_path / "q.jsonl", wall.box_px(wall.K, wall.OBJECTS["buoy"][1]))
    (row,) = evaluate(run, f"{ORACLES}:Vqa", presets=RIGHT, truth=file)["results"]
    assert (row["frames_scored"], row["metrics"]["accuracy"]) == (2, 0.5)


def test_the_hash_of_given_questions_follows_their_content(run, tmp_path):
    def truth_hash(name, box):
        file = write_questions(tmp_path / name, box)
        with RunWithTruth(open_run(run), file, wall.TOPIC, None) as given:
            return given.truth_hash

    first = truth_hash("a.jsonl", [1, 2, 3, 4])
    assert first == truth_hash("b.jsonl", [1, 2, 3, 4]) != truth_hash("c.jsonl", [1, 2, 3, 5])
    with pytest.raises(DataError, match="line 1: a box lies outside the frames, which are 320x240"):
        truth_hash("d.jsonl", [400, 2, 3, 4])
