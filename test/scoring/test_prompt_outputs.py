"""What the scorers of picture prompts make of odd outputs, and of a run without their truth."""

import numpy as np
import pytest
from scoring_fixtures import (
    START_NS,
    TOPIC,
    boxes_output,
    evaluate,
    frame_step,
    instance,
    make,
    pose_output,
)

from reeds_ros.log.messages import header_message, serialize
from reeds_ros.truth import Question, Truth

BOX = (40.0, 40.0, 20.0, 20.0)
STILL = ((1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0))
MATCH = ("u0", "v0", "u1", "v1")


def cloud(names, rows):
    data = np.array(rows, np.float32)
    fields = [make("sensor_msgs/PointField", name, 4 * at, 7, 1) for at, name in enumerate(names)]
    layout = (1, len(data), fields, False, 4 * len(names), data.nbytes, data.view(np.uint8).ravel())
    message = make("sensor_msgs/PointCloud2", header_message(START_NS, ""), *layout, True)
    return message.__msgtype__, serialize(message)


def answered(folder, task, output, preset="source@native", **answer):
    questions = [Question("q", task, START_NS, TOPIC, (START_NS,), **answer)] if answer else []
    play = instance("a", task, preset, ("prompt",)), [frame_step(START_NS, output, role="prompt")]
    return evaluate(folder, Truth(questions=questions), play)[0]


@pytest.mark.parametrize(
    ("task", "output", "reason"),
    [
        ("vqa", boxes_output(START_NS, [("", (np.nan, 0, 1, 1))]), "not finite"),
        ("relative_pose", pose_output(START_NS, xyzw=(0, 0, 0, 0)), "quaternion is zero"),
        ("relative_pose", pose_output(START_NS, position=(np.inf, 0, 0)), "not finite"),
        ("sparse_depth", cloud("xyz", [[1, 2, 3]]), "no field 'u'"),
        ("keypoint_matching", cloud(MATCH, np.zeros((250_001, 4))), "the limit is 250000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_output_that_can_be_no_answer_is_invalid(tmp_path, task, output, reason):
    row = answered(tmp_path, task, output)
    assert row["status"] == "invalid_output"
    assert reason in row["reason"]


def test_points_that_are_not_finite_are_no_answer(tmp_path):
    true = ((10.0, 10.0, 12.0, 10.0), (90.0, 10.0, 92.0, 10.0))
    output = cloud(MATCH, [[np.nan] * 4, true[0], [90, 10, np.inf, 10], [3e38] * 4])
    metrics = answered(tmp_path, "keypoint_matching", output, matches_px=true)["metrics"]
    assert (metrics["accuracy"], metrics["matches"]) == (0.5, 1)


def test_a_run_without_the_truth_says_what_it_lacks(tmp_path):
    row = answered(tmp_path, "relative_pose", pose_output(START_NS))
    assert set(row["metrics"].values()) == {None}
    assert "that takes true poses" in row["unscored"]["rotation_error_deg"]


def test_a_camera_that_stood_still_has_no_direction(tmp_path):
    row = answered(tmp_path, "relative_pose", pose_output(START_NS), first_from_second=STILL)
    assert (row["metrics"]["auc5"], row["metrics"]["direction_error_deg"]) == (1, None)


@pytest.mark.parametrize(("true_x", "accuracy"), [(0.0, 0), (-2.0, 1)])
def test_a_vqa_box_may_leave_the_picture_only_with_the_truth(tmp_path, true_x, accuracy):
    output = boxes_output(START_NS, [("", (-2, 40, 20, 20))])
    metrics = answered(tmp_path, "vqa", output, boxes_px=((true_x, *BOX[1:]),))["metrics"]
    assert metrics["accuracy"] == metrics["valid_rate"] == accuracy


def test_a_box_that_the_crop_mostly_cuts_or_that_is_ignored_counts_neither_way(tmp_path):
    """The preset shows rows 20 to 100 at half their size."""
    answers = [("a", (20, 10, 10, 10)), ("a", (0, 0, 10, 2)), ("b", (60, 20, 5, 5))]
    row = answered(
        tmp_path,
        "open_vocabulary_detection",
        boxes_output(START_NS, answers),
        "80x40@native",
        labels=("a", "b"),
        boxes_px=(BOX, (0.0, 4.0, 20.0, 20.0), (90.0, 4.0, 20.0, 20.0)),
        box_labels=("a", "a", "b"),
        ignored_px=((110.0, 50.0, 40.0, 40.0),),
    )
    assert (row["metrics"]["precision"], row["metrics"]["recall"]) == (1, 1)
