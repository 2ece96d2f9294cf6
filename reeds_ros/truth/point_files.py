"""The points of one question in a file: depths at pixels, or matches between two pictures.

A file is a table, or a JSON object with the keys of RPX's samples.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX
from reeds_ros.truth.table_files import read_table
from reeds_ros.truth.text_files import checked, read_json

_Number = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_COORDINATE_PX, le=MAX_COORDINATE_PX)]
_PIXELS = list[Annotated[list[_Number], Field(min_length=2, max_length=2)]]
_DEPTH_COLUMNS = {"u": ("x", "u_px", "x_px"), "v": ("y", "v_px", "y_px"), "depth": ("z", "d")}
_MATCH_COLUMNS = {"u0": ("x0",), "v0": ("y0",), "u1": ("x1",), "v1": ("y1",)}


def read_depths(path: Path) -> NDArray[np.float64]:
    """(N, 3): u, v and metres. A depth that is left out is NaN."""
    if path.suffix.lower() == ".json":
        return _columns(
            path, _object(path), {"coordinates": _PIXELS, "depths": list[_Number | None]}
        )
    table = read_table(path, _DEPTH_COLUMNS, names := list(_DEPTH_COLUMNS), names)
    return np.hstack([table.numbers("u", "v"), table.numbers("depth", gaps=True)])


def read_matches(path: Path, *, is_truth: bool) -> NDArray[np.float64]:
    """(N, 4): u and v in the first picture, then in the second. Hidden true ones are left out.

    One JSON file may hold both sides, under keys that start with gt_ and pred_.
    """
    if path.suffix.lower() == ".json":
        document = _object(path)
        side = "gt_" if is_truth else "pred_"
        shapes: dict[str, object] = {
            side + key if side + key in document else key: _PIXELS for key in ("points0", "points1")
        }
        if is_truth and document.get("visibility") is not None:
            shapes["visibility"] = list[bool]
        rows = _columns(path, document, shapes)
    else:
        names = list(_MATCH_COLUMNS)
        table = read_table(path, {**_MATCH_COLUMNS, "visible": ("visibility",)}, names, names)
        rows = table.numbers(*names, *(["visible"] if is_truth else []), default=1.0)
    return np.asarray(rows[(rows[:, 4:] != 0).all(axis=1), :4])


def _object(path: Path) -> dict[str, object]:
    return checked(path, read_json(path), dict[str, object])


def _columns(
    path: Path, document: Mapping[str, object], shapes: Mapping[str, object]
) -> NDArray[np.float64]:
    columns = []
    for key, shape in shapes.items():
        if key not in document:
            raise DataError(path, "it is missing", place=key)
        values = checked(path, {key: document[key]}, dict[str, shape])[key]  # type: ignore[valid-type]
        columns.append(np.array(values, np.float64).reshape(-1, 2 if shape is _PIXELS else 1))
    if len(set(map(len, columns))) > 1:
        counts = ", ".join(f"{len(c)} {key}" for c, key in zip(columns, shapes, strict=True))
        raise DataError(path, f"its lists differ in length: {counts}")
    return np.hstack(columns)
