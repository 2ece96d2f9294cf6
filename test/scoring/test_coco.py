import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from reeds_ros.scoring.metrics import coco


def scene(seed, frames):
    """Crowds, tied scores, empty frames, a class with no truth and a frame past the 100 boxes."""
    random, truth, answers = np.random.default_rng(seed), [], []
    for frame in range(frames):
        for _ in range(random.integers(4)):
            box, label = random.uniform(2, 140, 4), random.integers(2)
            truth.append((frame, label, box, 0.8 * box[2] * box[3], random.random() < 0.15))
            for _ in range(130 if len(truth) == 3 else random.integers(3)):
                own = label if random.random() < 0.9 else random.integers(3)
                moved = box * random.uniform(0.9, 1.1, 4)
                answers.append((frame, own, moved, round(random.random(), 1)))
    return np.array(truth, coco.TRUE_BOX), np.array(answers, coco.ANSWERED_BOX)


def by_pycocotools_alone(truth, answers, frames):
    def common(row):
        return {"image_id": int(row[0]), "category_id": int(row[1]), "bbox": row[2].tolist()}

    data_set = COCO()
    data_set.dataset = {
        "images": [{"id": frame} for frame in range(frames)],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [
            common(row) | {"id": number, "area": row["area_px2"], "iscrowd": row["crowd"]}
            for number, row in enumerate(truth, 1)
        ],
    }
    data_set.createIndex()
    results = data_set.loadRes([common(row) | {"score": row["score"]} for row in answers])
    evaluation = COCOeval(data_set, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    named = zip([*coco.AP, *coco.AR], evaluation.stats, strict=True)
    return {key: value for key, value in named if value >= 0}


@pytest.mark.parametrize(("seed", "frames"), [(0, 8), (1, 20), (2, 40), (3, 400)])
def test_matching_in_parts_gives_what_pycocotools_gives_at_once(seed, frames):
    truth, answers = scene(seed, frames)
    parts = [
        [boxes[(boxes["frame"] < frames // 4) == first] for boxes in (truth, answers)]
        for first in (True, False)
    ]
    matches = np.concatenate([coco.match(*part) for part in parts])
    counts = np.concatenate([coco.count_truth(true) for true, _ in parts])
    expected = by_pycocotools_alone(truth, answers, frames)
    assert coco.averages(matches, counts) == pytest.approx(expected, abs=1e-12)
