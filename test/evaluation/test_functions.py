"""Plain functions, through the real nodes."""

import json
import threading
from itertools import count

import numpy as np
import pytest
from function_runs import FRAMES, pose_at, run_of_every_task
from small_runs import camera_run

from reeds_ros.cli import main
from reeds_ros.errors import UsageError
from reeds_ros.evaluation import evaluate
from reeds_ros.tasks import TASKS

# Half the size, less 10 rows above and below. The true box is then from (30, 15) to (45, 25).
PRESET, SHAPE, BOX_PX = "80x40@native", (40, 80), [30, 15, 45, 25]


def mask(image):
    found = np.zeros(image.shape[:2], bool)
    found[15:25, 30:45] = True
    return found


def odometry(points, stamp_ns):
    assert points.shape == (33, 3)
    return pose_at(stamp_ns)


def disparity(left, right, intrinsics, baseline_m):
    assert (right - left == 100).all()
    assert (intrinsics[0, 0], baseline_m) == pytest.approx((1.26 * 80, 0.5))
    return np.full(SHAPE, 4)


def flow(earlier, later):
    assert (later - earlier == 1).all()
    return np.full((*SHAPE, 2), (2, -1))


def solids(points, stamp_ns):
    centre_m = (30, 2, 1) - pose_at(stamp_ns)[:3, 3]
    return [{"box": [*centre_m, 8, 3, 2, 0.5], "label": "boat", "id": 3}]


def relative_pose(first, second):
    start_ns = 1_700_000_000 * 10**9
    a, b = (pose_at(start_ns + int(each[0, 0, 0]) * 10**8) for each in (first, second))
    return np.eye(3), b[:3, 3] - a[:3, 3]


def sparse_depth(image, pixels_px):
    assert pixels_px.tolist() == [[19.75, 19.75], [44.75, 14.75]]
    return [12, 12]


async def vqa(image, text):
    return BOX_PX if text == "the boat" else None


ORACLES = {
    "odometry": odometry,
    "reconstruction_3d": lambda points: points,
    "stereo_disparity": disparity,
    "optical_flow": flow,
    "scene_flow": lambda before, after: after - before,
    "detection_2d": lambda image: {"boxes": [BOX_PX], "scores": [0.9], "labels": ["boat"]},
    "detection_3d": solids,
    "tracking_2d": lambda image: np.array([[*BOX_PX, 0.9, 1, 5]]),
    "tracking_3d": solids,
    "semantic_segmentation": mask,
    "instance_segmentation": mask,
    "forecasting": lambda past_s, past_m, ahead_s: past_m[-1, :2] + np.outer(ahead_s, (2, 1)),
    "restoration": lambda image: np.full_like(image, np.median(image)),
    "monocular_depth": lambda image: np.full((1, 1, *SHAPE), 12.0),
    "video_depth": lambda image: np.full(SHAPE, 12),
    "sparse_depth": sparse_depth,
    "open_vocabulary_detection": lambda image, labels: ([BOX_PX], [1], [labels.index("boat")]),
    "grounding": lambda image, text: tuple(BOX_PX) if text == "the boat" else None,
    "vqa": vqa,
    "relative_pose": relative_pose,
    "keypoint_matching": lambda a, b: {"points0": [(20, 20)], "points1": [(28, 16)]},
}


@pytest.fixture(scope="module")
def every_task(tmp_path_factory):
    run = run_of_every_task(tmp_path_factory.mktemp("functions") / "run")
    result = evaluate(run, ORACLES, task={name: name for name in ORACLES}, presets=PRESET)
    return {row["task"]: row for row in result["results"]}


@pytest.mark.parametrize("task", TASKS)
def test_a_function_that_returns_the_truth_scores_perfectly(every_task, task):
    row = every_task[task]
    assert (row["status"], row["reason"]) == ("ok", None)
    perfect = 100 if task == "restoration" else float(TASKS[task].higher_is_better)
    assert row["metrics"][TASKS[task].main_metric] == pytest.approx(perfect, abs=1e-5)
    answers = 1 if TASKS[task].needs == "prompt" else FRAMES - task.endswith("flow")
    assert row["frames_answered"] == answers


def test_without_a_folder_the_result_names_no_file(every_task):
    assert {(row["log"], row["outputs"]) for row in every_task.values()} == {(None, None)}


class Every:
    """Answers every so many frames of its own."""

    def __init__(self, nth=2):
        self.nth, self.seen = nth, 0

    def __call__(self, image):
        self.seen += 1
        return None if self.seen % self.nth else []


def every_other():
    numbers = count()
    return lambda image: [] if next(numbers) % 2 else None


def placed(image, left_px, *, label="buoy"):
    assert (image.dtype, image.ndim, image.flags.writeable) == (np.uint16, 2, False)
    return [[left_px, 50, 90, 70, 1, label]]


placed.encoding = "mono16"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return camera_run(tmp_path_factory.mktemp("plain") / "run", 12)


@pytest.fixture(scope="module")
def rows(run, tmp_path_factory):
    functions = [Every, Every(), every_other(), placed, lambda image: np.ones((3, 3))]
    parameters = {"every": {"nth": 3}, "placed": {"left_px": 60, "label": "boat"}}
    result = evaluate(
        run,
        [*functions, lambda left, right: None],
        task="detection_2d",
        out=tmp_path_factory.mktemp("out"),
        presets=["source@native", "80x60@native"],
        parameters=parameters,
    )
    by_name = {}
    for row in result["results"]:
        by_name.setdefault(row["algorithm"], []).append(row)
    return by_name


@pytest.mark.parametrize(("name", "answers"), [("every", 4), ("every_2", 6), ("function", 6)])
def test_a_class_an_object_and_a_closure_have_a_state_for_each_preset(rows, name, answers):
    assert [row["frames_answered"] for row in rows[name]] == [answers, answers]


def test_parameters_are_keywords_and_an_attribute_chooses_the_encoding(rows):
    assert (rows["placed"][0]["status"], rows["placed"][0]["metrics"]["ap"]) == ("ok", 1)


def test_a_wrong_answer_or_signature_is_told_what_the_task_takes(rows):
    answer, signature = rows["function_2"][0], rows["function_3"][0]
    assert answer["status"] == "invalid_output"
    assert "detection_2d takes boxes of x1, y1, x2, y2" in answer["reason"]
    assert signature["status"] == "crashed"
    assert "detection_2d calls it with (image)" in signature["reason"]


def test_a_function_in_a_file_is_named_with_its_task(run, tmp_path, capsys):
    (tmp_path / "boats.py").write_text(
        "def find(image, score=0.5):\n    return [[60, 50, 90, 70, score, 'boat']]\n"
    )
    spec = f"{tmp_path}/boats.py:find"
    words = ["evaluate", str(run), "--out", str(tmp_path / "out"), "--algorithm", spec]
    assert main(words) == 2
    assert "find needs its task" in capsys.readouterr().err
    more = f"--task detection_2d --algorithm typo={spec} --param typo.scor=1 --json"
    assert main([*words, "--preset", "source@10", *more.split()]) == 1
    found, typo = json.loads(capsys.readouterr().out)["results"]
    assert (found["algorithm"], found["metrics"]["ap"]) == ("find", 1)
    assert "did you mean 'score'" in typo["reason"]


def test_what_cannot_be_sent_is_refused_with_a_remedy(run, tmp_path):
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"cannot pickle .*lock.* evaluate the class"):
        evaluate(run, lambda image: lock.locked(), task="detection_2d", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
