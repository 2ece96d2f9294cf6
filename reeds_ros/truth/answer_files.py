"""Files of questions and of the boxes that answer them, paired for `reeds score`."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX, read_coco_results, read_coco_truth
from reeds_ros.truth.question_files import (
    Four,
    QuestionLine,
    checked_line,
    json_lines,
    read_question_lines,
    to_xywh,
)
from reeds_ros.truth.records import Question
from reeds_ros.truth.text_files import checked, read_json

FILES = "JSONL questions and their answers by id, or COCO annotations and results"

NO_SIZE = (int(MAX_COORDINATE_PX),) * 2
_Box = Annotated[list[float], Field(min_length=4, max_length=4)]
_Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class GivenBox(NamedTuple):
    """Its numbers need not be finite."""

    name: str
    score: float
    xywh_px: Four


class Answered(NamedTuple):
    question: Question
    size: tuple[int, int]
    boxes: list[GivenBox]


@dataclass(frozen=True)
class _Answer:
    id: _Name | None = None
    sample_id: _Name | None = None
    bbox: _Box | None = None
    answer_bbox: _Box | None = None
    boxes: list[_Box] | None = None
    box_labels: list[_Name] | None = None
    scores: list[Annotated[float, Field(allow_inf_nan=False)]] | None = None


def read_answered(task: str, truth: Path, estimate: Path) -> list[Answered]:
    """Answers are in the box format of their questions. A line with no task is about this one."""
    if truth.suffix.lower() == ".json":
        return _from_coco(task, truth, estimate)
    lines = {line.question.id: line for line in read_question_lines(truth, task)}
    boxes: dict[str, list[GivenBox]] = {}
    for place, name, answer in _answers(estimate):
        try:
            if name not in lines:
                raise ValueError(f"no question of {truth.name} has the id {name!r:.60}")
            if name in boxes:
                raise ValueError(f"the question {name!r:.60} is answered twice")
            boxes[name] = _boxes(answer, lines[name])
        except ValueError as error:
            raise DataError(estimate, str(error), place=place) from None
    if not (own := [line for line in lines.values() if line.question.task == task]):
        raise DataError(truth, f"all its questions are for other tasks than {task}")
    return [
        Answered(each.question, each.size or NO_SIZE, boxes.get(each.question.id, []))
        for each in own
    ]


def _answers(path: Path) -> list[tuple[str, str, _Answer]]:
    """The place of each, and its question's id."""
    if path.suffix.lower() == ".json":
        by_id = checked(path, read_json(path), dict[str, _Box | None])
        return [(f"{name!r:.60}", name, _Answer(bbox=box)) for name, box in by_id.items()]
    answers = []
    for number, (place, fields) in enumerate(json_lines(path), 1):
        if not fields.keys() & {"bbox", "answer_bbox", "boxes"}:
            raise DataError(path, "it needs bbox, which may be null, or boxes", place=place)
        answer = checked_line(path, place, fields, _Answer)
        answers.append((place, answer.id or answer.sample_id or str(number), answer))
    return answers


def _boxes(answer: _Answer, line: QuestionLine) -> list[GivenBox]:
    boxes = [one] if (one := answer.bbox or answer.answer_bbox) else answer.boxes or []
    labels = line.question.labels
    if boxes and len(labels) > 1 and not answer.box_labels:
        raise ValueError("it needs box_labels, since its question has several labels")
    names = answer.box_labels or [labels[0] if labels else ""] * len(boxes)
    scores = answer.scores or [1.0] * len(boxes)
    if not len(boxes) == len(names) == len(scores):
        raise ValueError("its boxes, box_labels and scores differ in number")
    return [
        GivenBox(name, score, to_xywh(box, line.box_format))
        for name, score, box in zip(names, scores, boxes, strict=True)
    ]


def _from_coco(task: str, truth: Path, estimate: Path) -> list[Answered]:
    """Each image is a question, which any of its boxes answers."""
    file = read_coco_truth(truth)
    names = file.class_names
    true, crowds, given = (defaultdict[object, list[Any]](list) for _ in range(3))
    for box in file.annotations:
        (crowds if box.iscrowd else true)[box.image_id].append(box)
    for result in sorted(read_coco_results(estimate, file), key=lambda each: -each.score):
        name = names.get(result.category_id, f"\0{result.category_id}")
        given[result.image_id].append(GivenBox(name, result.score, result.bbox))
    blank = Question("", task, 0, labels=tuple(names.values()))
    return [
        Answered(
            replace(
                blank,
                boxes_px=tuple(box.bbox for box in true[image.id]),
                box_labels=tuple(names[box.category_id] for box in true[image.id]),
                ignored_px=tuple(box.bbox for box in crowds[image.id]),
            ),
            (image.width, image.height) if image.width and image.height else NO_SIZE,
            given[image.id],
        )
        for image in file.images
    ]
