"""Users' files of points, and of the flow of points."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.truth.records import POINT_FLOW
from reeds_ros.truth.table_files import read_table

_AXES = ("x", "y", "z")
_FLOW = {
    **{f"flow_{axis}": (f"flow_t{axis}", f"d{axis}") for axis in _AXES},
    "moving": ("dynamic", "is_dynamic"),
    "foreground": ("classes", "category_indices"),
}
_FLOW_AXES = tuple(_FLOW)[:3]


def read_points(path: Path) -> tuple[NDArray[np.float64], int]:
    """(N, 3), and how many were left out for being empty or NaN."""
    points_m = read_table(path, dict.fromkeys(_AXES, ()), _AXES, _AXES).numbers(*_AXES, gaps=True)
    is_missing = np.isnan(points_m).any(axis=1)
    return points_m[~is_missing], int(is_missing.sum())


def read_true_flow(path: Path) -> tuple[NDArray[np.void], bool]:
    """POINT_FLOW, and whether the file says which points move. NaN is unknown."""
    table = read_table(path, {**_FLOW, "valid": ("is_valid",)}, _FLOW_AXES, tuple(_FLOW))
    flow = np.zeros(len(table), POINT_FLOW)
    flow["flow_m"] = table.numbers(*_FLOW_AXES, gaps=True)
    flow["flow_m"][table.numbers("valid", default=1)[:, 0] == 0] = np.nan
    flow["moving"], flow["foreground"] = table.numbers("moving", "foreground").T != 0
    return flow, "moving" in table


def read_flow(path: Path) -> NDArray[np.float64]:
    """(N, 3), which may be NaN."""
    return read_table(path, _FLOW, _FLOW_AXES, _FLOW_AXES).numbers(*_FLOW_AXES, gaps=True)
