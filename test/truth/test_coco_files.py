import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reeds_ros.errors import DataError
from reeds_ros.truth.coco_files import read_coco_results, read_coco_truth

SCALARS = st.none() | st.floats() | st.integers() | st.text("17.e-naf", max_size=5)
RESULT = {"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}
TRUTH = {
    "images": [{"id": 7, "file_name": "b.jpg", "width": 8, "height": 6}, {"id": 3}],
    "categories": [{"id": 1, "name": "boat", "supercategory": "vessel"}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4]},
        {"image_id": 3, "category_id": 1, "bbox": [0, 0, 5, 5], "area": 9, "iscrowd": 1},
    ],
}


def written(folder, value, name="truth.json"):
    path = folder / name
    path.write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8-sig")
    return path


def test_boxes_are_put_in_order_of_the_stamps_given(tmp_path):
    file = read_coco_truth(written(tmp_path, TRUTH))
    assert [(image.id, image.file_name) for image in file.images] == [(3, ""), (7, "b.jpg")]
    truth = file.box_truth({7: 20, 3: 10}, "them")
    assert truth.class_names == {1: "boat"}
    assert truth.boxes[["stamp_ns", "area_px2", "crowd"]].tolist() == [
        (10, 9, True),
        (20, 12, False),
    ]
    assert file.box_truth({7: 20}, "them").boxes["xywh_px"].tolist() == [[1, 2, 3, 4]]


def with_box(**changes):
    return TRUTH | {"annotations": [TRUTH["annotations"][0] | changes]}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ('{"images": [\n}', "line 2, column 1: it is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ([RESULT], "is this a file of results"),
        ({"images": [], "annotations": []}, "categories: it is missing"),
        (TRUTH | {"images": [{"id": 7}, {"id": 7}]}, r"images\[1\].id: the id 7 is used twice"),
        (with_box(image_id=8), r"annotations\[0\].image_id: 8 is not among the images"),
        (with_box(category_id=2), r"annotations\[0\].category_id: 2 is not among the categories"),
        (with_box(bbox=[1, 2, 3]), r"annotations\[0\].bbox\[3\]: it is missing"),
        (with_box(bbox=[1, 2, -3, 4]), r"bbox\[2\]: it should be greater than or equal to 0"),
        (with_box(bbox=[float("nan"), 2, 3, 4]), r"bbox\[0\]: it should be a finite number"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_place(tmp_path, value, words):
    with pytest.raises(DataError, match=f"truth.json.*{words}"):
        read_coco_truth(written(tmp_path, value))


def test_results_are_a_list_or_the_annotations_of_a_whole_file(tmp_path):
    truth = read_coco_truth(written(tmp_path, TRUTH))

    def read(value):
        return read_coco_results(written(tmp_path, value, "results.json"), truth)

    assert read([RESULT]) == read(TRUTH | {"annotations": [RESULT]})
    assert read([RESULT])[0].bbox == (1, 2, 3, 4)
    assert read([]) == []
    with pytest.raises(DataError, match=r"\[1\].image_id: 8 is not among the truth's images"):
        read([RESULT, RESULT | {"image_id": 8}])
    with pytest.raises(DataError, match=r"annotations\[0\].score: it is missing"):
        read(TRUTH)


@settings(max_examples=200)
@given(
    st.sampled_from(["image_id", "category_id", "bbox", "area", "iscrowd"]),
    SCALARS | st.lists(SCALARS, min_size=3, max_size=5),
)
def test_any_value_gives_finite_boxes_or_a_data_error(tmp_path_factory, key, value):
    try:
        file = read_coco_truth(written(tmp_path_factory.getbasetemp(), with_box(**{key: value})))
    except DataError:
        return
    boxes = file.box_truth({3: 0, 7: 1}, "").boxes
    assert np.isfinite(boxes["xywh_px"]).all()
    assert np.isfinite(boxes["area_px2"]).all()
