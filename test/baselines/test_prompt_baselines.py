"""The baselines and the example that answer prompts, against trivial answers."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from reeds_ros.baselines.two_views import MatcherSettings, TwoViews
from reeds_ros.datasets.coco import import_coco
from reeds_ros.datasets.rgbd import import_rgbd
from reeds_ros.evaluation import evaluate
from reeds_ros.geometry import Camera
from reeds_ros.log import open_run
from reeds_ros.log.timing import Timing
from reeds_ros.presets import Crop
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks import TASKS
from reeds_ros.tasks.options import resolve
from reeds_ros.tasks.prompts import Questions
from reeds_ros.truth.answer_files import GivenBox

TOPIC = "/camera/image"
LANGUAGE = Path(__file__).parents[2] / "examples/language.py"


def questions_of(path, task, topic=TOPIC):
    with open_run(path) as run:
        rig = run.calibration
        return Questions(run.truth(), rig.cameras, rig.transform, Timing(run).stamps_ns).of(
            task, topic
        )


def main_metric(task, questions, crop, answer):
    """`answer` is given each question and its true answer."""
    scorer = SCORERS[task]
    options = resolve(task, scorer.OPTIONS, {})
    truths = [(each, scorer.true_answer(each, crop, options)) for each in questions]
    pairs = [(true, answer(question, true)) for question, true in truths]
    return scorer.main(scorer.judge_pairs(pairs, options).tally)


def test_the_orb_baselines_beat_no_motion_on_7_scenes(data, tmp_path):
    import_rgbd(data / "rgbd_7scenes", run := tmp_path / "run")
    pose, matcher = evaluate(run, ["orb_pose", "orb_matcher"], presets="480x270@10")["results"]
    assert pose["frames_scored"] == matcher["frames_scored"] == 8
    crop = Crop.centred((640, 480), (480, 270))

    def trivial(task, answer):
        return main_metric(task, questions_of(run, task), crop, answer)

    still_deg = trivial("relative_pose", lambda *_: np.eye(4)[:3])
    assert pose["metrics"]["rotation_error_deg"] < 0.7 * still_deg
    unmoved = trivial("keypoint_matching", lambda _, true: np.tile(true[:, :2], 2))
    assert matcher["metrics"]["accuracy"] > 0.8 > 0.4 > unmoved


@pytest.mark.parametrize("first", [15, 20, 30, 40])
def test_the_essential_matrix_finds_the_way_that_a_car_goes(data, first):
    """Up to frame 11 the true poses repeat one step, as if interpolated, so they are no check."""
    folder = data / "camera_kitti_06"
    paths = sorted(folder.rglob("*.png"))
    pictures = [cv2.imread(str(paths[at]), cv2.IMREAD_GRAYSCALE) for at in (first, first + 5)]
    p = np.array((folder / "calib.txt").read_text().removeprefix("P0:").split()[:12], float)
    camera = Camera.pinhole("left", pictures[0].shape[::-1], (p[0], p[5]), (p[2], p[6]))
    before, after = np.loadtxt(folder / "poses.txt")[[first, first + 5]].reshape(2, 3, 4)
    pose = TwoViews(*pictures, MatcherSettings()).first_from_second(camera)
    true_turn, true_m = before[:, :3].T @ after[:, :3], before[:, :3].T @ (after - before)[:, 3]
    assert np.degrees(Rotation.from_matrix(true_turn.T @ pose[:3, :3]).magnitude()) < 0.5
    assert pose[:3, 3] @ true_m / np.linalg.norm(true_m) > np.cos(np.radians(3))


def test_the_matcher_recovers_the_true_matches_of_a_stereo_pair(data):
    folder = data / "stereo_motorcycle"
    file = json.loads((folder / "computed_keypoints.json").read_text())
    starts_px, ends_px = (np.array(file[f"gt_points{n}"])[file["visibility"]] for n in (0, 1))
    pictures = [
        cv2.imread(str(folder / f"{side}.png"), cv2.IMREAD_GRAYSCALE) for side in ("left", "right")
    ]
    # Halved, to check the way back to the full size too.
    found_px = TwoViews(*pictures, MatcherSettings(max_pixels=200_000)).matches_px(starts_px)
    assert np.allclose(found_px[: len(starts_px), :2], starts_px)
    assert np.mean(np.hypot(*(found_px[: len(starts_px), 2:] - ends_px).T) < 3) > 0.6
    assert np.hypot(*(starts_px - ends_px).T).min() > 3  # so no motion gets none right


@pytest.mark.parametrize("shape", [(1, 1), (40, 500), (200, 200)])
def test_blank_pictures_have_no_matches(shape):
    views = TwoViews(np.zeros(shape, np.uint8), np.zeros(shape, np.uint8), MatcherSettings())
    assert views.matches_px(np.zeros((3, 2))).shape == (0, 4)
    assert views.first_from_second(Camera.pinhole("", shape[::-1], (99, 99), (0, 0))) is None


def test_the_language_example_beats_a_box_in_the_middle(data, tmp_path):
    """On every tenth frame."""
    import_coco(data / "maritime_seadronessee/swimmers_1080p", run := tmp_path / "run", rate_hz=2)
    tasks = {"detect": "open_vocabulary_detection", "ground": "grounding", "answer": "vqa"}
    specs = [f"{LANGUAGE}:{name}" for name in tasks]
    rows = evaluate(run, specs, task=tasks, presets="source@0.2")["results"]
    assert {row["task"] for row in rows} == set(tasks.values())
    crop = Crop.centred((1920, 1080), (1920, 1080))
    middle = [GivenBox("boat", 1.0, (720, 405, 480, 270))]
    for row in rows:
        trivial = main_metric(row["task"], questions_of(run, row["task"]), crop, lambda *_: middle)
        assert row["metrics"][TASKS[row["task"]].main_metric] > 0.5 > 0.2 > trivial


def test_the_sea_plane_beats_every_constant_depth_on_a_simulated_run(small_voyage):
    size, task = (400, 240), "sparse_depth"
    (row,) = evaluate(small_voyage, "sea_plane_sparse_depth", presets="400x240@10")["results"]
    questions = questions_of(small_voyage, task, row["inputs"]["prompt"])
    assert row["frames_scored"] == len(questions)
    crop = Crop.centred((800, 550), size)
    constant_m = min(
        main_metric(
            task, questions, crop, lambda _, true, m=m: np.c_[true[:, :2], np.full(len(true), m)]
        )
        for m in range(10, 200, 5)
    )
    assert row["metrics"]["rmse_m"] < constant_m
