"""COCO's files of masks. They are checked closely, since pycocotools' C code trusts them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask
from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.truth.coco_files import CocoImage, read_coco_truth
from reeds_ros.truth.map_files import MAX_PIXELS
from reeds_ros.truth.text_files import checked, read_json

# As pycocotools takes it: `images`, `categories` and `annotations`.
DataSet = dict[str, list[dict[str, Any]]]

_MAX_OUTLINE_PX = 10**6
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0, le=MAX_PIXELS)]
# Otherwise pydantic keeps a fault for each of millions of wrong values.
_FIRST_FAULT = Field(fail_fast=True)
Polygons = Annotated[list[Annotated[list[_Finite], _FIRST_FAULT]], _FIRST_FAULT]


@dataclass(frozen=True)
class RunLengths:
    size: tuple[int, int]
    counts: str | Annotated[list[_Count], _FIRST_FAULT]


@dataclass(frozen=True)
class _Mask:
    image_id: int
    category_id: int
    segmentation: Polygons | RunLengths
    area: _Finite | None = None
    bbox: tuple[_Finite, _Finite, _Finite, _Finite] | tuple[()] = ()
    iscrowd: bool = False
    score: _Finite | None = None


@dataclass(frozen=True)
class _File:
    annotations: list[_Mask]


def read_coco_masks(truth: Path, results: Path) -> tuple[DataSet, DataSet]:
    file = read_coco_truth(truth)
    images = {image.id: image for image in file.images}
    common: DataSet = {
        "images": [
            {"id": each.id, "width": each.width, "height": each.height} for each in images.values()
        ],
        "categories": [{"id": number} for number in file.class_names],
    }
    return (
        common | {"annotations": _annotations(truth, images, are_results=False)},
        common | {"annotations": _annotations(results, images, are_results=True)},
    )


def _annotations(
    path: Path, images: dict[int, CocoImage], *, are_results: bool
) -> list[dict[str, Any]]:
    if isinstance(document := read_json(path), dict):
        masks, prefix = checked(path, document, _File).annotations, "annotations"
    else:
        masks, prefix = checked(path, document, list[_Mask]), ""
    annotations = []
    for number, each in enumerate(masks):
        try:
            if each.image_id not in images:
                raise ValueError(f"its image_id, {each.image_id}, is not among the truth's images")
            if are_results and each.score is None:
                raise ValueError("it has no score")
            coded = coded_mask(each.segmentation, images[each.image_id])
        except ValueError as error:
            raise DataError(path, str(error), place=f"{prefix}[{number}]") from None
        # pycocotools sizes a result by its box, if it has one.
        stated = (each.bbox[2] * each.bbox[3] if each.bbox else None) if are_results else each.area
        annotations.append(
            {
                "id": number + 1,
                "image_id": each.image_id,
                "category_id": each.category_id,
                "segmentation": coded,
                "area": float(mask.area(coded)) if stated is None else stated,
                "iscrowd": each.iscrowd and not are_results,
                "score": each.score,
            }
        )
    return annotations


def coded_mask(shape: Polygons | RunLengths, image: CocoImage) -> dict[str, Any]:
    """As pycocotools takes it. Raises ValueError with the cause."""
    height, width = size = image.height, image.width
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"its image must state a width and height, of up to {MAX_PIXELS} pixels")
    if isinstance(shape, list):
        for polygon in shape:
            _check_polygon(polygon)
        if polygons := [polygon for polygon in shape if len(polygon) >= 6]:
            return dict(mask.merge(mask.frPyObjects(polygons, *size)))
        shape = RunLengths(size, [width * height])
    if shape.size != size:
        raise ValueError(f"its mask's size is {list(shape.size)}, but its image's is {list(size)}")
    counts = _expanded(shape.counts) if isinstance(shape.counts, str) else np.array(shape.counts)
    if counts.sum() != width * height or not ((counts >= 0) & (counts <= MAX_PIXELS)).all():
        raise ValueError(f"its mask's counts do not fill an image of {width}x{height}")
    return dict(mask.frPyObjects({"size": list(size), "counts": counts.tolist()}, *size))


def united_counts(coded: list[dict[str, Any]]) -> NDArray[np.int64]:
    """The run lengths of what lies in any of the masks, down the columns and from an empty run."""
    return _expanded(mask.merge(coded)["counts"].decode())


def _check_polygon(polygon: list[float]) -> None:
    if len(polygon) % 2:
        raise ValueError("a polygon has an odd count of numbers")
    points = np.reshape(polygon, (-1, 2))
    is_near = (np.abs(points) <= _MAX_OUTLINE_PX).all()
    if not is_near or np.abs(points - np.roll(points, 1, axis=0)).sum() > _MAX_OUTLINE_PX:
        raise ValueError(f"a polygon is longer or farther than {_MAX_OUTLINE_PX} px")


def _expanded(text: str) -> NDArray[np.int64]:
    """Each character has five bits of a signed count, lowest first, and a sixth if more follow.

    From the fourth on, a count is given as the change from the last but one.
    """
    codes = np.frombuffer(text.encode(errors="replace"), np.uint8).astype(np.int64) - 48
    if not len(codes) or not ((codes >= 0) & (codes < 64)).all() or codes[-1] & 32:
        raise ValueError("its mask's counts are not COCO's compressed text")
    ends = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends + 1 - lengths
    if lengths.max() > 7:
        raise ValueError("its mask has a count that is too large")
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, lengths))
    counts: NDArray[np.int64] = np.add.reduceat((codes & 31) << shifts, starts)
    counts -= (codes[ends] >> 4 & 1) << 5 * lengths
    for first in (1, 2):
        counts[first::2] = counts[first::2].cumsum()
    return counts
