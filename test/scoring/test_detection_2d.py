import math

import numpy as np
import pytest
from scoring_fixtures import (
    START_NS,
    TOPIC,
    box_steps,
    box_truth,
    boxes_output,
    evaluate,
    frame_step,
    instance,
    stamps,
)

from reeds_ros.presets import STANDARD_PRESETS, Crop, Preset
from reeds_ros.scoring import box_ranges
from reeds_ros.truth import Truth
from reeds_ros.truth.coco_files import read_coco_results, read_coco_truth

BOAT = (40, 50, 20, 10)
ELSEWHERE = (100, 50, 20, 10)
DETECTOR = instance("detector", "detection_2d")
# It shows rows 30 to 90 of the source, unscaled.
CROPPED = instance("cropped", "detection_2d", "160x60@native")


def test_the_supplied_detections_get_their_published_ap(data, tmp_path, capsys):
    folder = data / "maritime_seadronessee/swimmers_1080p"
    file = read_coco_truth(folder / "gt_coco.json")
    results = read_coco_results(folder / "detections_coco.json", file)
    ids = [image.id for image in file.images]
    truth = file.box_truth(dict(zip(ids, stamps(60), strict=True)), "SeaDronesSee")
    frames = [[(r.category_id, r.bbox, r.score) for r in results if r.image_id == n] for n in ids]
    play = (instance("supplied", "detection_2d", size=(1920, 1080)), box_steps(frames))
    (row,) = evaluate(tmp_path, Truth(boxes_2d={TOPIC: truth}), play)
    assert row["metrics"]["ap"] == pytest.approx(0.6319857141916149, rel=1e-6)
    assert row["metrics"]["rpx_f1"] == pytest.approx(0.9393814397103871, rel=1e-6)
    assert (row["frames_scored"], set(row["unscored"])) == (60, set(box_ranges.METRICS))
    assert capsys.readouterr().out == ""


def test_the_mapped_truth_gets_exactly_one_at_every_preset_clipped_or_not(tmp_path):
    random, source = np.random.default_rng(0), (3208, 2200)
    corners = random.uniform((-50, -50), source, (4, 40, 2))
    boxes = np.concatenate([corners, random.uniform(5, 500, (4, 40, 2))], axis=2)
    truth = box_truth({n: [(1 + k % 2, box) for k, box in enumerate(boxes[n])] for n in range(4)})
    plays = []
    for preset in [*STANDARD_PRESETS, Preset(500, 1000)]:
        crop = Crop.centred(source, (preset.width, preset.height))
        mapped = (boxes - (*crop.origin_px, 0, 0)) * crop.scale
        cut = np.array(crop.origin_px) > 0
        ends = [mapped[..., :2], mapped[..., :2] + mapped[..., 2:]]
        low, high = (np.where(cut, end.clip(0, crop.size), end) for end in ends)
        for name, answer in (("whole", mapped), ("clipped", np.dstack([low, high - low]))):
            frames = [[(1 + k % 2, box) for k, box in enumerate(frame)] for frame in answer]
            plays.append(
                (instance(name, "detection_2d", str(preset), size=source), box_steps(frames))
            )
    for row in evaluate(tmp_path, truth, *plays):
        assert [row["metrics"][key] for key in ("ap", "ar100", "f1", "rpx_f1")] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("true", "answered", "precision", "recall"),
    [
        pytest.param([(100, 20, 20, 20)], [], 1, 0.5, id="half left must be found"),
        pytest.param([(100, 19, 20, 20)], [], 1, 1, id="under half left need not be"),
        pytest.param([(100, 19, 20, 20)], [(100, 1, 18, 4)], 1, 1, id="but may be, roughly"),
        pytest.param([(100, 20, 20, 20)], [(100, -90, 20, 100)], 1, 1, id="clipped at a cut"),
        pytest.param([(0, 40, 20, 10)], [(-90, 10, 110, 10)], 0.5, 0.5, id="not at another edge"),
        pytest.param([], [(100, 60, 20, 10)], 1, 1, id="cut away is ignored"),
        pytest.param([], [(100, 55, 20, 10)], 0.5, 1, id="partly inside is false"),
        pytest.param([], [(-1e6, 0, 1e7, 60)], 0.5, 1, id="huge is false"),
    ],
)
def test_the_rules_at_the_edge_of_a_crop(tmp_path, true, answered, precision, recall):
    truth = box_truth({0: [(1, box) for box in (BOAT, *true)]})
    steps = box_steps([[(1, box) for box in ((40, 20, 20, 10), *answered)]])
    metrics = evaluate(tmp_path, truth, (CROPPED, steps))[0]["metrics"]
    assert (metrics["precision"], metrics["recall"]) == (precision, recall)


def test_size_classes_go_by_the_area_in_the_preset(tmp_path):
    half = instance("half", "detection_2d", "80x60@native")
    truth, silence = box_truth({0: [(1, (0, 0, 40, 40))]}), box_steps([None])
    rows = evaluate(tmp_path, truth, (DETECTOR, silence), (half, silence))
    sizes = [(row["metrics"]["ap_small"], row["metrics"]["ap_medium"]) for row in rows]
    assert sizes == [(None, 0), (0, None)]


def test_only_labelled_frames_that_were_offered_count_and_silence_is_an_empty_answer(tmp_path):
    truth = box_truth({0: [(1, BOAT)], 2: [(1, BOAT)], 3: [], 9: [(1, BOAT)]})
    some, silent = evaluate(
        tmp_path,
        truth,
        (DETECTOR, box_steps([[("boat", BOAT)], [("boat", ELSEWHERE)], None, []])),
        (instance("silent", "detection_2d"), box_steps([None] * 4)),
    )
    assert [some[f"frames_{key}"] for key in ("offered", "answered", "scored")] == [4, 3, 3]
    expected = {"precision": 1, "recall": 0.5, "f1": 2 / 3, "rpx_recall": 2 / 3, "ap": 51 / 101}
    assert {key: some["metrics"][key] for key in expected} == pytest.approx(expected)
    assert (some["partial"], some["rank"], silent["rank"]) == (False, 1, 2)
    assert [silent["metrics"][key] for key in ("ap", "f1", "precision")] == [0, 0, None]


@pytest.mark.parametrize(
    ("truth", "reason"),
    [
        (None, "the run has no true boxes for /camera/image"),
        (box_truth({5: [(1, BOAT)]}), "none of the frames offered is labelled"),
        (box_truth({0: []}), "the frames scored hold no true box"),
    ],
)
def test_no_truth_is_null_with_its_reason(tmp_path, truth, reason):
    (row,) = evaluate(tmp_path, truth, (DETECTOR, box_steps([[]])))
    assert set(row["metrics"].values()) == {None}
    assert row["unscored"] == dict.fromkeys(row["metrics"], reason)


def test_unknown_classes_are_counted_named_and_false(tmp_path):
    steps = box_steps([[("boat", BOAT), ("Boat", BOAT), (7, ELSEWHERE), (7, BOAT)]])
    (row,) = evaluate(tmp_path, box_truth({0: [(1, BOAT)]}), (DETECTOR, steps))
    assert ": 3 ('7', 'Boat'); the truth has 'boat', 'buoy'" in row["unscored"]["unknown_classes"]
    assert (row["metrics"]["ap"], row["metrics"]["precision"]) == (1, 0.25)


def test_a_turned_box_is_scored_as_the_upright_box_round_it(tmp_path):
    step = frame_step(START_NS, boxes_output(START_NS, [(1, (45, 45, 10, 20))], math.pi / 2))
    (row,) = evaluate(tmp_path, box_truth({0: [(1, BOAT)]}), (DETECTOR, [step]))
    assert row["metrics"]["ap"] == 1
