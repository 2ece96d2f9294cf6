"""Questions in words, made by template from a frame's true boxes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reeds_ros.truth import BoxTruth, Question

TEMPLATES = {"grounding": "the {}", "vqa": "Where is the {}?"}
MOST_PER_FRAME = 3
# A crop may take half of the largest box, and it must still be the largest.
_LARGER = 2.0


def box_questions(blank: Question, truth: BoxTruth, boxes: NDArray[np.void]) -> list[Question]:
    """`blank` names the task and the frame, and `boxes` are those of that frame."""
    names = np.array([truth.class_names[number] for number in boxes["class_id"].tolist()], str)
    xywh_px, crowd = boxes["xywh_px"], boxes["crowd"]
    if blank.task not in TEMPLATES:
        question = replace(
            blank,
            labels=tuple(dict.fromkeys(name for _, name in sorted(truth.class_names.items()))),
            boxes_px=tuple(map(tuple, xywh_px[~crowd].tolist())),
            box_labels=tuple(names[~crowd].tolist()),
            ignored_px=tuple(map(tuple, xywh_px[crowd].tolist())),
        )
        return [question]
    found = [
        (f"{relation} {name.replace('_', ' ')}".strip(), tuple(box.tolist()))
        for name in sorted(set(names.tolist()) - set(names[crowd].tolist()) - {""})
        for relation, box in _singled_out(xywh_px[names == name])
        if box[2:].all()
    ]
    # Successive seconds take turns, so that no class is always left out.
    first = blank.stamp_ns // 10**9 * MOST_PER_FRAME % max(len(found), 1)
    chosen = (found[first:] + found[:first])[:MOST_PER_FRAME]
    return [
        replace(
            blank,
            id=f"{blank.id}_{number}",
            text=TEMPLATES[blank.task].format(phrase),
            boxes_px=(box,),
            labelled_by=f"{truth.labelled_by} (put as questions by template)",
        )
        for number, (phrase, box) in enumerate(chosen)
    ]


def _singled_out(xywh_px: NDArray[np.float64]) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """The words that pick one of the boxes of a class, by a margin that leaves no doubt."""
    if len(xywh_px) == 1:
        yield "", xywh_px[0]
        return
    left, widths = xywh_px[:, 0], xywh_px[:, 2]
    for relation, edges in (("leftmost", left), ("rightmost", -left - widths)):
        first, *others = np.argsort(edges)
        centres = edges + widths / 2
        if min(edges[others].min() - edges[first], centres[others].min() - centres[first]) > (
            min(widths[first], widths[others[0]]) / 2
        ):
            yield relation, xywh_px[first]
    areas = widths * xywh_px[:, 3]
    second, largest = np.argsort(areas)[-2:]
    if areas[largest] > _LARGER * areas[second]:
        yield "largest", xywh_px[largest]
