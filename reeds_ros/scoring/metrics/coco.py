"""COCO's matching and AP by pycocotools, in two halves.

Matching takes a few frames at a time and leaves one small row for each answered box. AP is then
computed from the rows of any number of frames and runs.
"""

import io
from collections import defaultdict
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

# `label` names a class, equally in every run; an answer of no known class has UNKNOWN.
UNKNOWN = -1
_BOX = [("frame", "i8"), ("label", "i8"), ("xywh_px", "f8", 4)]
TRUE_BOX = np.dtype([*_BOX, ("area_px2", "f8"), ("crowd", "?")])
ANSWERED_BOX = np.dtype([*_BOX, ("score", "f8")])

# `place` counts from the best box of a frame and class. `hit` and `ignored` have a bit for each IoU
# limit, for each size: all, small, medium, large.
MATCH = np.dtype(
    [("label", "i8"), ("score", "f8"), ("place", "u1"), ("hit", "u2", 4), ("ignored", "u2", 4)]
)
TRUE_COUNT = np.dtype([("label", "i8"), ("boxes", "i8", 4)])

MOST_ANSWERS = 100
_FRAMES_AT_ONCE = 128
_SIZES_PX2 = Params("bbox").areaRng
_RECALLS = Params("bbox").recThrs
_BITS = (1 << np.arange(len(Params("bbox").iouThrs)))[:, None]

# The size, the most boxes of a frame and class, and which IoU limits: 0.50, 0.55 ... 0.95.
AP = {
    "ap": (0, 100, slice(None)),
    "ap50": (0, 100, slice(0, 1)),
    "ap75": (0, 100, slice(5, 6)),
    "ap_small": (1, 100, slice(None)),
    "ap_medium": (2, 100, slice(None)),
    "ap_large": (3, 100, slice(None)),
}
AR = {
    "ar1": (0, 1),
    "ar10": (0, 10),
    "ar100": (0, 100),
    "ar_small": (1, 100),
    "ar_medium": (2, 100),
    "ar_large": (3, 100),
}


def match(truth: NDArray[np.void], answers: NDArray[np.void]) -> NDArray[np.void]:
    """A MATCH for each answer. Both lists are in order of frame."""
    matches = np.zeros(len(answers), MATCH)
    matches["label"], matches["score"] = answers["label"], answers["score"]
    matches["place"] = MOST_ANSWERS
    known = np.flatnonzero(answers["label"] != UNKNOWN)
    known_frames, true_frames = answers["frame"][known], truth["frame"].copy()
    frames = np.unique(known_frames)
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        some = frames[start : start + _FRAMES_AT_ONCE]
        bounds = (some[0], some[-1] + 1)
        near = truth[slice(*np.searchsorted(true_frames, bounds))]
        rows = known[slice(*np.searchsorted(known_frames, bounds))]
        _match_frames(near[np.isin(near["frame"], some)], answers, rows, matches)
    return matches


def _match_frames(
    truth: NDArray[np.void],
    answers: NDArray[np.void],
    rows: NDArray[np.int64],
    matches: NDArray[np.void],
) -> None:
    # Each pair of frame and class goes in as an image of its own, which spares pycocotools a walk
    # through all classes for every frame. Its ids start at 1, because it takes 0 for no match.
    images: dict[tuple[int, int], int] = defaultdict(lambda: len(images))
    answered = [
        {
            "id": row + 1,
            "image_id": images[frame, label],
            "bbox": box,
            "area": box[2] * box[3],
            "score": score,
        }
        for row, frame, label, box, score in zip(
            rows.tolist(), *_columns(answers[rows]), strict=True
        )
    ]
    true = [
        {"id": row, "image_id": images[frame, label], "bbox": box, "area": area, "iscrowd": crowd}
        for row, (frame, label, box, area, crowd) in enumerate(
            zip(*_columns(truth), strict=True), 1
        )
        if (frame, label) in images
    ]
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _data_set(true, len(images)), _data_set(answered, len(images)), "bbox"
        )
        evaluation.evaluate()
    for size in range(len(_SIZES_PX2)):
        results = evaluation.evalImgs[size * len(images) : (size + 1) * len(images)]
        kept = np.concatenate([result["dtIds"] for result in results]) - 1
        for column, key in (("hit", "dtMatches"), ("ignored", "dtIgnore")):
            flags = np.concatenate([result[key] for result in results], axis=1) > 0
            matches[column][kept, size] = (flags * _BITS).sum(axis=0)
    matches["place"][kept] = [place for each in results for place in range(len(each["dtIds"]))]


def _columns(boxes: NDArray[np.void]) -> list[list[Any]]:
    return [boxes[name].tolist() for name in boxes.dtype.names or ()]


def _data_set(annotations: list[dict[str, object]], images: int) -> COCO:
    data_set = COCO()
    data_set.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": 1}],
        "annotations": [{**annotation, "category_id": 1} for annotation in annotations],
    }
    data_set.createIndex()
    return data_set


def outcomes(matches: NDArray[np.void]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """At an IoU of a half: which answers count, and which of those found a true box."""
    counted = matches["ignored"][:, 0] & matches["hit"][:, 0] & 1 == 0
    return counted, counted & (matches["hit"][:, 0] & 1 == 1)


def count_truth(truth: NDArray[np.void]) -> NDArray[np.void]:
    """A TRUE_COUNT for each class that has a box to be found."""
    truth = truth[~truth["crowd"]]
    labels, classes = np.unique(truth["label"], return_inverse=True)
    counts = np.zeros(len(labels), TRUE_COUNT)
    counts["label"] = labels
    for size, (least, most) in enumerate(_SIZES_PX2):
        fits = (least <= truth["area_px2"]) & (truth["area_px2"] <= most)
        counts["boxes"][:, size] = np.bincount(classes[fits], minlength=len(labels))
    return counts


def averages(matches: NDArray[np.void], counts: NDArray[np.void]) -> dict[str, float]:
    """The metrics of AP and AR, but for those of a size that no true box has."""
    precisions, recalls = defaultdict(list), defaultdict(list)
    for label in np.unique(counts["label"]):
        own = matches[matches["label"] == label]
        true_boxes = counts["boxes"][counts["label"] == label].sum(axis=0)
        for size, most in AR.values():
            if true_boxes[size]:
                precision, recall = _accumulate(own[own["place"] < most], size, true_boxes[size])
                precisions[size, most].append(precision)
                recalls[size, most].append(recall)
    means = {
        key: np.mean([each[limits] for each in precisions[size, most]])
        for key, (size, most, limits) in AP.items()
        if (size, most) in precisions
    } | {key: np.mean(recalls[case]) for key, case in AR.items() if case in recalls}
    # pycocotools adds an epsilon to its divisor, so a perfect answer would get 0.9999999999999998.
    return {key: round(float(mean), 14) for key, mean in means.items()}


def mean_ap(matches: NDArray[np.void], counts: NDArray[np.void]) -> float:
    """The `ap` of `averages` with no loop over boxes, for a bootstrap. Some box must be true."""
    order = np.lexsort((-matches["score"], matches["label"]))
    labels, hits, ignored = matches["label"][order], matches["hit"][:, 0], matches["ignored"][:, 0]
    precisions = []
    for label in np.unique(counts["label"]):
        true_boxes = counts["boxes"][counts["label"] == label, 0].sum()
        own = order[np.searchsorted(labels, label) : np.searchsorted(labels, label, "right")]
        own_hits, own_ignored = hits[own], ignored[own]
        # How many must be found to reach each recall.
        needed = np.searchsorted(np.arange(true_boxes + 1) / max(true_boxes, 1), _RECALLS).clip(1)
        for bit in _BITS.ravel().tolist() if true_boxes else ():
            places = np.flatnonzero(own_hits[own_ignored & bit == 0] & bit) + 1
            best = np.maximum.accumulate((np.arange(1, len(places) + 1) / places)[::-1])[::-1]
            precisions.append(best[needed[needed <= len(best)] - 1].sum() / len(_RECALLS))
    return round(float(np.mean(precisions)), 14)


def _accumulate(
    matches: NDArray[np.void], size: int, true_boxes: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Precision and recall for each IoU limit, with all of a class's boxes given as one image."""
    if not len(matches):
        return np.zeros(len(_BITS)), np.zeros(len(_BITS))
    evaluation = COCOeval(iouType="bbox")
    options = evaluation._paramsEval = evaluation.params
    options.imgIds, options.catIds = [0], [0]
    options.areaRng, options.maxDets = [_SIZES_PX2[size]], [len(matches)]
    evaluation.evalImgs = [
        {
            "dtScores": matches["score"],
            "dtMatches": matches["hit"][:, size] & _BITS > 0,
            "dtIgnore": matches["ignored"][:, size] & _BITS > 0,
            "gtIgnore": np.zeros(true_boxes, np.bool_),
        }
    ]
    with redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    return evaluation.eval["precision"].mean(axis=1).ravel(), evaluation.eval["recall"].ravel()


def mask_averages(truth: dict[str, Any], results: dict[str, Any]) -> dict[str, float]:
    """AP and AR of two whole data sets of masks. A size that no true mask has gets -1."""
    data_sets = COCO(), COCO()
    with redirect_stdout(io.StringIO()):
        for data_set, content in zip(data_sets, (truth, results), strict=True):
            data_set.dataset = content
            data_set.createIndex()
        evaluation = COCOeval(*data_sets, "segm")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return {key: round(float(v), 14) for key, v in zip([*AP, *AR], evaluation.stats, strict=True)}
