"""What is known to be true about a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Trajectory

# x and y are the top left corner, with (0, 0) at the outer corner of the first pixel, as in COCO.
# The area decides whether an object is small, medium or large; for a mask it is not the box's.
BOX = np.dtype(
    [
        ("stamp_ns", np.int64),
        ("class_id", np.int64),
        ("xywh_px", np.float64, (4,)),
        ("area_px2", np.float64),
        ("crowd", np.bool_),
    ]
)


@dataclass(frozen=True)
class PoseTruth:
    """Where the frame `frame_id` was, in a fixed world frame."""

    frame_id: str
    trajectory: Trajectory


@dataclass(frozen=True, eq=False)
class BoxTruth:
    """The objects in one camera stream, in the pixels of its recorded size.

    `stamps_ns` lists the labelled frames in order, those with no object too. `boxes` has the dtype
    BOX and is sorted by stamp. `labelled_by` credits whoever or whatever made the labels.
    """

    class_names: Mapping[int, str]
    stamps_ns: NDArray[np.int64]
    boxes: NDArray[np.void]
    labelled_by: str


@dataclass(frozen=True)
class Truth:
    """One version of a run's truth. `boxes_2d` is keyed by camera topic."""

    poses: PoseTruth | None = None
    boxes_2d: Mapping[str, BoxTruth] = field(default_factory=dict)
