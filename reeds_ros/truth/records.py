"""What is known to be true about a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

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

# The size is length, width and height, and is zero for a point target. The yaw turns the length
# from x toward y. An ignored box, such as one that no sensor can see, counts neither way.
BOX_3D = np.dtype(
    [
        ("stamp_ns", np.int64),
        ("class_id", np.int64),
        ("track_id", np.int64),
        ("centre_m", np.float64, (3,)),
        ("size_m", np.float64, (3,)),
        ("yaw_rad", np.float64),
        ("ignored", np.bool_),
    ]
)

POINT_FLOW = np.dtype(
    [("flow_m", np.float32, (3,)), ("moving", np.bool_), ("foreground", np.bool_)]
)
# Of x, y and z in metres, and of a small turn about each of the world's axes in radians.
POSE_COVARIANCE = np.dtype([("stamp_ns", np.int64), ("covariance", np.float64, (6, 6))])
NO_TRACK = -1
UNLABELLED = 65535

Difficulty = Literal["easy", "medium", "hard"]
_Point = tuple[float, float, float]
# Latitude and longitude in degrees, and height above the WGS 84 ellipsoid in metres.
Place = tuple[float, float, float]
_Four = tuple[float, float, float, float]


@dataclass(frozen=True)
class UncertainSpan:
    """Its poses are left out. `cause` is position, attitude, disputed or no_imu."""

    start_ns: int
    end_ns: int
    cause: str


@dataclass(frozen=True)
class Loop:
    """From one time of `again_ns` to the other, the path passes the places of `first_ns`.

    Those are in the order of the return, so a way back has the later one first.
    """

    first_ns: tuple[int, int]
    again_ns: tuple[int, int]


@dataclass(frozen=True)
class MadeFrom:
    """Of what `reeds truth` made: its streams, and the calibration's version, by name and hash."""

    streams: tuple[str, ...]
    calibration: str
    calibration_hash: str


@dataclass(frozen=True, eq=False)
class PoseTruth:
    """Where the frame `frame_id` was, in a fixed world frame.

    With an `origin`, the world is east, north and up there. `covariances` has the dtype
    POSE_COVARIANCE and is in order of stamp; it covers the `uncertain` spans too.
    """

    frame_id: str
    trajectory: Trajectory
    origin: Place | None = None
    covariances: NDArray[np.void] | None = None
    uncertain: Sequence[UncertainSpan] = ()
    loops: Sequence[Loop] = ()
    made_from: MadeFrom | None = None


@dataclass(frozen=True, eq=False)
class BoxTruth:
    """The objects in one camera stream, in the pixels of its recorded size.

    `stamps_ns` lists the labelled frames in order, those with no object too. `boxes` has the dtype
    BOX and is sorted by stamp. `labelled_by` credits whoever or whatever made the labels.
    `track_ids` has an entry for each box, which may be NO_TRACK.
    """

    class_names: Mapping[int, str]
    stamps_ns: NDArray[np.int64]
    boxes: NDArray[np.void]
    labelled_by: str
    track_ids: NDArray[np.int64] | None = None


@dataclass(frozen=True, eq=False)
class Box3DTruth:
    """As BoxTruth, with the dtype BOX_3D.

    They are in the world frame of the true poses, whose z is up, unless `frame_id` names a frame
    of the rig.
    """

    class_names: Mapping[int, str]
    stamps_ns: NDArray[np.int64]
    boxes: NDArray[np.void]
    labelled_by: str
    frame_id: str = ""


class MapKind(StrEnum):
    """A picture's map has its recorded size. NaN is unknown, and so is UNLABELLED."""

    DEPTH = "depth"  # float32 (height, width): metres along the optical axis
    DISPARITY = "disparity"  # float32 (height, width): x_left - x_right, in the rectified left
    FLOW = "flow"  # float32 (height, width, 2): pixels, from the frame of `from_ns`
    CLASSES = "classes"  # uint16 (height, width)
    INSTANCES = "instances"  # uint16 (height, width): 0 is the background
    SCENE_FLOW = "scene_flow"  # POINT_FLOW (points,): of the sweep of `from_ns`, in its order


@dataclass(frozen=True, eq=False)
class MapTruth:
    """A value for each pixel or point of some frames of one stream.

    `load(index)` gives the map of `stamps_ns[index]`, which never decreases; maps are too large to
    keep. A flow leads from the frame stamped `from_ns[index]` to that frame, and one frame can end
    several flows.
    """

    kind: MapKind
    topic: str
    stamps_ns: NDArray[np.int64]
    load: Callable[[int], NDArray[Any]]
    labelled_by: str
    from_ns: NDArray[np.int64] | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    made_from: MadeFrom | None = None


@dataclass(frozen=True, eq=False)
class SurfaceTruth:
    """`points_m` (N, 3) sample what stands still, in the world frame of the true poses."""

    points_m: NDArray[np.float64]
    labelled_by: str
    made_from: MadeFrom | None = None


@dataclass(frozen=True)
class Question:
    """What a prompt asks, and below that its answer. A task fills only what it needs.

    `topic` is the camera of `frames_ns`. Pixels are of the recorded size: boxes are as in BOX, and
    points have the first pixel's centre at (0, 0). Times count from `stamp_ns`.
    """

    id: str
    task: str
    stamp_ns: int
    topic: str = ""
    frames_ns: tuple[int, ...] = ()
    text: str = ""
    labels: tuple[str, ...] = ()
    pixels_px: tuple[tuple[float, float], ...] = ()
    past_s: tuple[float, ...] = ()
    past_m: tuple[_Point, ...] = ()
    ahead_s: tuple[float, ...] = ()

    boxes_px: tuple[_Four, ...] = ()
    box_labels: tuple[str, ...] = ()
    ignored_px: tuple[_Four, ...] = ()  # regions that count neither way
    depths_m: tuple[float, ...] = ()
    matches_px: tuple[_Four, ...] = ()  # x and y in the first frame, then in the second
    first_from_second: tuple[_Four, ...] = ()  # the top three rows, between optical frames
    future_m: tuple[_Point, ...] = ()
    labelled_by: str = ""


@dataclass(frozen=True)
class Span:
    """What the data's makers say of the time from `start_ns` up to, but not at, `end_ns`."""

    start_ns: int
    end_ns: int
    scene: str | None = None
    phase: str | None = None
    difficulty: Difficulty | None = None
    split: str | None = None


@dataclass(frozen=True)
class Truth:
    """One version of a run's truth. `boxes_2d` is keyed by camera topic. Spans never overlap."""

    poses: PoseTruth | None = None
    boxes_2d: Mapping[str, BoxTruth] = field(default_factory=dict)
    boxes_3d: Box3DTruth | None = None
    maps: Sequence[MapTruth] = ()
    surface: SurfaceTruth | None = None
    questions: Sequence[Question] = ()
    spans: Sequence[Span] = ()

    def map(self, kind: str, topic: str) -> MapTruth | None:
        """`kind` is a MapKind, or its text."""
        return next((each for each in self.maps if (each.kind, each.topic) == (kind, topic)), None)

    def labellers(self) -> list[str]:
        parts = (*self.boxes_2d.values(), self.boxes_3d, *self.maps, self.surface, *self.questions)
        return sorted({part.labelled_by for part in parts if part} - {""})
