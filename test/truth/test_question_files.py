"""Questions in JSONL files, as RPX publishes them and as people write them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.errors import DataError
from reeds_ros.truth.question_files import read_questions

SECOND = 1_700_000_001 * 10**9
NAMED = {"a/0001.png": SECOND - 10**9, "a/0002.png": SECOND, "b/0001.png": SECOND + 10**9}
NUMBERED = {str(number): stamp_ns for number, stamp_ns in enumerate(NAMED.values())}
ASKED = {"question": "Where is it?", "answer_bbox": [10, 20, 19, 39]}
GOOD = {**ASKED, "frame": 1}


def read(folder, *lines, frames=NAMED):
    text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    (folder / "q.jsonl").write_text(text, encoding="utf-8")
    return read_questions(folder / "q.jsonl", "/camera", frames, (640, 480))


def rpx_rows(data):
    lines = (data / "rpx_protocol/vqa_t5.jsonl").read_text().splitlines()
    return [row for row in map(json.loads, lines) if row["img_w"] == 640]


def test_the_rows_of_rpx_find_their_frames_by_scene(data, tmp_path):
    rows = rpx_rows(data)
    names = [row["image"]["shard"].removesuffix("rgb.tar") + row["image"]["member"] for row in rows]
    questions = read(tmp_path, *rows, frames={name: at for at, name in enumerate(names)})
    assert [each.frames_ns for each in questions] == [(at,) for at in range(48)]
    assert questions[0].id == "vqa_53a752d15201205e842d"
    assert questions[0].boxes_px == ((91, 266, 153, 125),)


def test_the_rows_of_several_scenes_are_not_put_to_one(data, tmp_path):
    rows, frames = rpx_rows(data), {f"{number:05}.png": number for number in range(300)}
    assert read(tmp_path, rows[0], frames=frames)[0].stamp_ns == 170
    with pytest.raises(DataError, match=r"line 2: .* keep only the lines of this run's scene"):
        read(tmp_path, *rows, frames=frames)


@pytest.mark.parametrize(
    ("where", "frames"),
    [
        ({"image": "0002.png"}, NAMED),
        ({"image": "C:\\data\\a\\0002.jpg"}, NAMED),
        ({"frame": "0002"}, NAMED),
        ({"frame": 1}, NAMED),
        ({"frame": "00001", "image": "x.png"}, NUMBERED),
        ({"image": f"{SECOND}.png"}, NUMBERED),
        ({"stamp_ns": SECOND}, NUMBERED),
        ({"stamp": 1.700000001e9}, NAMED),
    ],
)
def test_a_frame_is_named_by_file_number_or_stamp(tmp_path, where, frames):
    (question,) = read(tmp_path, ASKED | where, frames=frames)
    assert (question.id, question.task, question.topic) == ("1", "vqa", "/camera")
    assert (question.stamp_ns, question.frames_ns) == (SECOND, (SECOND,))


def test_every_way_to_write_a_box_gives_the_same(tmp_path):
    plain = {"text": "it", "frame": 0}
    questions = read(
        tmp_path,
        "\ufeff" + json.dumps(GOOD) + "\r",
        " \r",
        '{"question": "a\u2028b", "frame": 0, "boxes": [[1e1, 2.0E1, "20", 40]]},',
        plain | {"boxes": [[10, 20, 10, 20]], "bbox_format": "xywh", "task": "grounding"},
        plain | {"boxes": [[10, 20, 20, 40]], "labels": ["a"], "task": "open_vocabulary_detection"},
    )
    assert [each.id for each in questions] == ["1", "2", "3", "4"]
    assert {each.boxes_px for each in questions} == {((10, 20, 10, 20),)}
    assert questions[-1].box_labels == ("a",)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "not JSON"),
        ("[1]", "should be an object"),
        (ASKED, "does not say which frame"),
        (GOOD | {"id": 1}, "the id '1' is that of line 1 too"),
        (GOOD | {"frame": 3}, "there is no frame 3"),
        (GOOD | {"image": "0001.png"}, "several frames are named"),
        (GOOD | {"image": "0009.png"}, "no frame is named"),
        (GOOD | {"stamp": 5}, "no frame has the stamp"),
        (GOOD | {"question": " "}, "it has no question"),
        (GOOD | {"question": "\ud800"}, "not JSON"),
        (GOOD | {"task": "odometry"}, "task: it should be 'vqa'"),
        (GOOD | {"answer_bbox": None}, "either answer_bbox or boxes"),
        (GOOD | {"answer_bbox": [50, 50, 20, 20]}, "no area .* set bbox_format"),
        (GOOD | {"answer_bbox": [0.1, 0.1, 0.5, 0.5]}, "give pixels"),
        (GOOD | {"answer_bbox": [1, 2, 3, float("nan")]}, r"answer_bbox\[3\]: .* finite"),
        (GOOD | {"img_w": 1920, "img_h": 1080}, "1920x1080, but the frames are 640x480"),
        (GOOD | {"task": "open_vocabulary_detection", "labels": ["a", "b"]}, "0 box_labels"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, line, message):
    with pytest.raises(DataError, match=rf"q\.jsonl, line 3\b.*{message}"):
        read(tmp_path, GOOD, "", line)


KEYS = (
    "task id text labels boxes answer_bbox box_labels bbox_format image frame stamp stamp_ns img_w"
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["shard", "member"]), inner),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2), st.booleans())
def test_any_line_is_read_or_refused(tmp_path_factory, changes, is_named):
    folder = tmp_path_factory.getbasetemp()
    try:
        (question,) = read(folder, GOOD | changes, frames=NAMED if is_named else NUMBERED)
    except DataError as error:
        place = error.place
    else:
        assert question.stamp_ns in NAMED.values()
        return
    assert place.startswith("line 1")
