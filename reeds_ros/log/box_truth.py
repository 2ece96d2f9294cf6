"""True boxes for another program's bag, from a topic of detections or from a COCO file."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError
from reeds_ros.geometry.boxes import upright
from reeds_ros.geometry.trajectory import nearest
from reeds_ros.log.messages import nanoseconds
from reeds_ros.log.run import Run
from reeds_ros.truth import BOX, BoxTruth
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX, CocoImage, read_coco_truth

DETECTIONS = "vision_msgs/msg/Detection2DArray"

_STAMP = re.compile(r"(?P<ns>\d{13,19})|\d{1,10}\.\d{6,9}", re.ASCII)
_ROUNDING_NS = 1_000


def topic_boxes(run: Run, topic: str) -> BoxTruth:
    """Each message labels the frame that has its stamp, and an empty one says that it is empty."""
    # Answers may name a class by its number, so these are numbers that nobody would mean.
    numbers: dict[str, int] = {}
    stamps_ns: set[int] = set()
    rows = []
    for message in run.messages([topic]):
        fields = run.deserialize(message)
        try:
            if (stamp_ns := nanoseconds(fields.header.stamp)) in stamps_ns:
                raise ValueError(f"an earlier message has the same stamp, {stamp_ns} ns")
            stamps_ns.add(stamp_ns)
            for detection in fields.detections:
                number = numbers.setdefault(_class_name(detection), -1000 - len(numbers))
                xywh_px = _checked_box(detection.bbox)
                rows.append((stamp_ns, number, xywh_px, xywh_px[2] * xywh_px[3], False))
        except AttributeError as error:
            raise message.error(f"the bag's {message.type} is not the standard one") from error
        except ValueError as error:
            raise message.error(str(error)) from error
    boxes = np.array(rows, BOX)
    return BoxTruth(
        {number: name for name, number in numbers.items()},
        np.array(sorted(stamps_ns), np.int64),
        boxes[np.argsort(boxes["stamp_ns"], kind="stable")],
        f"the topic {topic}",
    )


def _class_name(detection: Any) -> str:  # noqa: ANN401
    """Before Galactic, a result is itself the hypothesis, and its class is `id`."""
    guesses = [getattr(result, "hypothesis", result) for result in detection.results]
    if (best := max(guesses, key=lambda guess: guess.score, default=None)) is None:
        return ""
    return str(best.class_id if hasattr(best, "class_id") else best.id)


def _checked_box(box: Any) -> tuple[float, float, float, float]:  # noqa: ANN401
    centre = getattr(box.center, "position", box.center)  # before Humble it has x and y itself
    values = (centre.x, centre.y, box.center.theta, box.size_x, box.size_y)
    if not all(abs(value) <= MAX_COORDINATE_PX for value in values) or min(values[3:]) < 0:
        raise ValueError("a box is not finite, or has a negative size")
    return upright(*values)


def coco_boxes(
    path: Path, frames_ns: NDArray[np.int64], frame_format: FrameFormat
) -> tuple[BoxTruth, bool]:
    """Also tells whether the images were tied to the frames by their order, and not by stamp."""
    coco = read_coco_truth(path)
    size = frame_format.width, frame_format.height
    for image in coco.images:
        if (stated := (image.width or size[0], image.height or size[1])) != size:
            cause = "it is {}x{}, but the camera's frames are {}x{}".format(*stated, *size)
            raise DataError(path, cause, place=f"the image with id {image.id}")
    stamps_ns = _named_stamps(path, coco.images, frames_ns)
    if by_order := stamps_ns is None:
        _check_order(path, coco.images, len(frames_ns))
    tied_ns = (frames_ns if stamps_ns is None else stamps_ns).tolist()
    if len(set(tied_ns)) < len(tied_ns):
        raise DataError(path, "two of its images fall on frames with the same stamp")
    by_id = dict(zip((image.id for image in coco.images), tied_ns, strict=True))
    return coco.box_truth(by_id, f"the file {path.name}"), by_order


def _named_stamps(
    path: Path, images: Sequence[CocoImage], frames_ns: NDArray[np.int64]
) -> NDArray[np.int64] | None:
    """The frames' stamps, if every image is named by one, in nanoseconds or in seconds."""
    stems = (PurePosixPath(image.file_name.replace("\\", "/")).stem for image in images)
    names = [name for stem in stems if (name := _STAMP.fullmatch(stem))]
    if not names or len(names) < len(images):
        return None
    named_ns = [min(int(Decimal(name[0]).scaleb(0 if name["ns"] else 9)), 2**62) for name in names]
    sorted_ns = np.sort(frames_ns)
    found = nearest(sorted_ns, np.array(named_ns, np.int64), _ROUNDING_NS)
    if (found < 0).any():
        image = images[int(np.argmin(found))]
        cause = f"its name {image.file_name!r:.60} is a stamp that no frame's header has"
        raise DataError(path, cause, place=f"the image with id {image.id}")
    return sorted_ns[found]


def _check_order(path: Path, images: Sequence[CocoImage], frames: int) -> None:
    advice = "name each image by its frame's stamp in nanoseconds, such as 1700000000100000000.png"
    if len(images) != frames:
        raise DataError(path, f"has {len(images)} images for {frames} frames; {advice}")
    names = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), each.file_name) for each in images]
    if names != sorted(names):
        raise DataError(path, f"its images' ids and names are in different orders; {advice}")
