"""The shapes in which a function may return an answer."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from rclpy.serialization import serialize_message
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from reeds_ros.algorithm.answers import Asked
from reeds_ros.algorithm.conventions import CONVENTIONS, Caller
from reeds_ros.algorithm.fields import conform
from reeds_ros.algorithm.outputs import OutputError
from reeds_ros.tasks import TASKS

HEADER = Header(frame_id="camera")
HEADER.stamp.sec = 7
INPUTS = {
    "image": np.zeros((4, 5, 3), np.uint8),
    "previous": np.zeros((2, 3)),
    "pixels_px": np.ones((2, 2)),
    "ahead_s": np.array([1.0, 2.0]),
    "past_m": np.array([[0.0, 0.0, 9.0]]),
}
A, B = [1, 2, 4, 6], [0, 0, 2, 2]
A_AND_B = [(2.5, 4, 3, 4, 0.5, "7"), (1, 1, 2, 2, 0.25, "8")]


def answer(task, value):
    asked = Asked(HEADER, INPUTS, (4, 5), "rgb8", task.startswith("tracking"))
    return Caller(task, []).messages(value, asked)


def boxes(value):
    (message,) = answer("detection_2d", value)
    pairs = ((each.bbox, each.results[0].hypothesis) for each in message.detections)
    return [
        (b.center.position.x, b.center.position.y, b.size_x, b.size_y, h.score, h.class_id)
        for b, h in pairs
    ]


@pytest.mark.parametrize(
    "value",
    [
        {"boxes": np.array([A, B]), "scores": np.array([0.5, 0.25]), "labels": np.array([7, 8])},
        [{"boxes": [A, B], "scores": [0.5, 0.25], "labels": ["7", "8"]}],
        {"boxes": [A, B], "confidences": [0.5, 0.25], "classes": [7, 8], "masks": None},
        ([A, B], [0.5, 0.25], np.array(["7", "8"])),
        [(*A, 0.5, "7"), (*B, 0.25, "8")],
        np.array([[*A, 0.5, 7], [*B, 0.25, 8]], np.float32),
        np.array([[[*A, 0.5, 7], [*B, 0.25, 8]]]),
        [
            {"box": {"xmin": 1, "ymin": 2, "xmax": 4, "ymax": 6}, "score": 0.5, "label": "7"},
            {"bbox": B, "score": np.float32(0.25), "label": np.int64(8)},
        ],
    ],
)
def test_boxes_are_the_same_in_every_shape(value):
    assert boxes(value) == A_AND_B


@pytest.mark.parametrize("value", [[], (), np.zeros((0, 6)), ([], [], []), {"boxes": []}])
def test_no_boxes_is_an_answer(value):
    assert boxes(value) == []


def test_tracks_are_taken_as_rpx_gives_them():
    (message,) = answer("tracking_2d", {"tracks": [{"track_id": "a", "boxes": np.array([A])}]})
    assert [(each.id, each.bbox.size_y) for each in message.detections] == [("a", 4)]


def test_a_pose_is_the_same_in_every_shape():
    turn, shift = [[0, -1, 0], [1, 0, 0], [0, 0, 1]], [1, 2, 3]
    top = np.column_stack([turn, shift])
    quaternion = {"rotation": [0.5**0.5, 0, 0, 0.5**0.5], "translation": shift}
    for value in (top, np.vstack([top, [0, 0, 0, 1]]), (turn, np.c_[shift]), quaternion):
        pose = answer("relative_pose", value)[0].pose
        got = (pose.position.x, pose.position.z, pose.orientation.z, pose.orientation.w)
        assert got == pytest.approx((1, 3, 0.5**0.5, 0.5**0.5))


def test_channels_may_come_first():
    values = np.arange(40, dtype=np.float32).reshape(4, 5, 2)
    (image,) = answer("optical_flow", values.transpose(2, 0, 1)[None])
    assert (image.encoding, bytes(image.data)) == ("32FC2", values.tobytes())


def test_candidates_keep_their_order_and_the_vessels_height():
    paths = answer("forecasting", [[(1, 0), (2, 0)], [(3, 0), (4, 0)]])
    ends = [each.poses[-1].pose.position for each in paths]
    assert [(end.x, end.z) for end in ends] == [(2, 9), (4, 9)]


def test_a_message_is_published_as_it_is_but_for_a_missing_stamp():
    (message,) = answer("detection_2d", mine := Detection2DArray())
    assert (message is mine, message.header.stamp.sec) == (True, 7)


@pytest.mark.parametrize(
    ("task", "value", "cause"),
    [
        ("detection_2d", [[5, 5, 2, 2]], "ends before it starts"),
        ("detection_2d", ([A, B], [0.5]), "1 scores for 2 boxes"),
        ("detection_2d", {"rects": [A]}, "neither 'boxes' nor 'box'"),
        ("detection_2d", {"boxes": np.zeros((10_001, 4))}, "over 10000 boxes"),
        ("detection_2d", {"boxes": [A], "Scorse": [1]}, "unknown key 'Scorse'; did you mean"),
        ("tracking_2d", [A], "no track id"),
        ("monocular_depth", np.ones((5, 4)), "the shape (5, 4) is not (4, 5)"),
        ("semantic_segmentation", np.full((4, 5), 0.5), "whole numbers"),
        ("instance_segmentation", np.full((4, 5), -1), "whole numbers"),
        ("restoration", np.ones((4, 5, 3)), "float64, not uint8"),
        ("scene_flow", np.ones((3, 3)), "is not (2, 3)"),
        ("sparse_depth", [1.0], "is not (2,)"),
        ("odometry", np.zeros((4, 4)), "not a rotation"),
        ("odometry", np.diag([1, 1, -1, 1]), "a reflection"),
        ("keypoint_matching", ([(0, 0)], [(0, 0), (1, 1)]), "is not (1, 2)"),
    ],
)
def test_a_misfit_says_why_and_what_the_task_takes(task, value, cause):
    with pytest.raises(OutputError, match=re.escape(cause)) as caught:
        answer(task, value)
    assert f"{task} takes {CONVENTIONS[task].returns}" in str(caught.value)


KEYS = st.sampled_from(
    ["boxes", "box", "score", "labels", "id", "rotation", "translation", "tracks"]
)
ARRAYS = arrays(float, array_shapes(min_dims=0, min_side=0, max_side=5))
ANYTHING = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=4) | ARRAYS | st.just(A),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(ANYTHING)
def test_anything_becomes_messages_that_can_be_sent_or_an_invalid_output(value):
    for task in TASKS:
        try:
            messages = answer(task, value)
        except OutputError:
            continue
        for message in messages:
            conform(message)
            assert serialize_message(message)


def test_the_manual_has_every_task_as_it_is_called():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    for task in TASKS:
        each = CONVENTIONS[task]
        cells = f"| `f({', '.join(each.inputs)})`{' *' * each.any_sensor} | {each.returns} |"
        assert re.search(rf"^\|[^|]*`{task}`[^|]*{re.escape(cells)}$", page, re.MULTILINE), task
