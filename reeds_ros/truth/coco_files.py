"""COCO's annotation files and result files, as far as they concern boxes."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.truth.records import BOX, BoxTruth
from reeds_ros.truth.text_files import checked, read_json

MAX_COORDINATE_PX = 1e9

_Id = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Place = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_COORDINATE_PX, le=MAX_COORDINATE_PX)]
_Size = Annotated[float, Field(allow_inf_nan=False, ge=0, le=MAX_COORDINATE_PX)]


@dataclass(frozen=True)
class CocoImage:
    """A size or name that the file does not give is zero or empty."""

    id: _Id
    file_name: str = ""
    width: Annotated[int, Field(ge=0)] = 0
    height: Annotated[int, Field(ge=0)] = 0


@dataclass(frozen=True, slots=True)
class CocoAnnotation:
    image_id: _Id
    category_id: _Id
    bbox: tuple[_Place, _Place, _Size, _Size]
    area: Annotated[float, Field(allow_inf_nan=False, ge=0)] | None = None
    iscrowd: bool = False


@dataclass(frozen=True, slots=True)
class CocoResult:
    image_id: _Id
    category_id: _Id
    bbox: tuple[_Place, _Place, _Size, _Size]
    score: Annotated[float, Field(allow_inf_nan=False)]


@dataclass(frozen=True)
class _Category:
    id: _Id
    name: str | None = None


@dataclass(frozen=True)
class _TruthFile:
    images: list[CocoImage]
    categories: list[_Category]
    annotations: list[CocoAnnotation]


@dataclass(frozen=True)
class _ResultFile:
    annotations: list[CocoResult]


@dataclass(frozen=True)
class CocoTruth:
    """`images` are in order of id."""

    images: Sequence[CocoImage]
    class_names: Mapping[int, str]
    annotations: Sequence[CocoAnnotation]

    def box_truth(self, stamp_ns_by_image_id: Mapping[int, int], labelled_by: str) -> BoxTruth:
        """The truth of the images that are given a stamp."""
        boxes = np.array(
            [
                (
                    stamp_ns_by_image_id[box.image_id],
                    box.category_id,
                    box.bbox,
                    box.bbox[2] * box.bbox[3] if box.area is None else box.area,
                    box.iscrowd,
                )
                for box in self.annotations
                if box.image_id in stamp_ns_by_image_id
            ],
            BOX,
        )
        return BoxTruth(
            self.class_names,
            np.array(sorted(stamp_ns_by_image_id.values()), np.int64),
            boxes[np.argsort(boxes["stamp_ns"], kind="stable")],
            labelled_by,
        )


def read_coco_truth(path: Path) -> CocoTruth:
    if not isinstance(document := read_json(path), dict):
        raise DataError(
            path,
            "COCO truth is an object with images, categories and annotations; "
            "is this a file of results?",
        )
    file = checked(path, document, _TruthFile)
    image_ids = _unique_ids(path, "images", (image.id for image in file.images))
    class_ids = _unique_ids(path, "categories", (category.id for category in file.categories))
    for number, box in enumerate(file.annotations):
        _check_listed(path, f"annotations[{number}].image_id", box.image_id, image_ids, "images")
        place = f"annotations[{number}].category_id"
        _check_listed(path, place, box.category_id, class_ids, "categories")
    return CocoTruth(
        sorted(file.images, key=lambda image: image.id),
        {category.id: category.name or str(category.id) for category in file.categories},
        file.annotations,
    )


def read_coco_results(path: Path, truth: CocoTruth) -> list[CocoResult]:
    """A list of results, or a whole COCO file whose annotations have scores."""
    if isinstance(document := read_json(path), dict):
        results, prefix = checked(path, document, _ResultFile).annotations, "annotations"
    else:
        results, prefix = checked(path, document, list[CocoResult]), ""
    image_ids = {image.id for image in truth.images}
    for number, result in enumerate(results):
        place = f"{prefix}[{number}].image_id"
        _check_listed(path, place, result.image_id, image_ids, "truth's images")
    return results


def _unique_ids(path: Path, key: str, ids: Iterable[int]) -> set[int]:
    seen: set[int] = set()
    for number, value in enumerate(ids):
        if value in seen:
            raise DataError(path, f"the id {value} is used twice", place=f"{key}[{number}].id")
        seen.add(value)
    return seen


def _check_listed(path: Path, place: str, value: int, ids: Container[int], what: str) -> None:
    if value not in ids:
        raise DataError(path, f"{value} is not among the {what}", place=place)
