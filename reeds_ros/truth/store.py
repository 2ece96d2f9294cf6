"""One version of a run's truth as a folder: `truth.json` and the files that it lists.

Equal truth gives equal bytes, so the folder's hash names its content.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.truth import checks
from reeds_ros.truth.map_store import MAPS_FOLDER, StoredMaps
from reeds_ros.truth.records import (
    BOX,
    BOX_3D,
    POSE_COVARIANCE,
    Box3DTruth,
    BoxTruth,
    Loop,
    MadeFrom,
    MapKind,
    MapTruth,
    Place,
    PoseTruth,
    Question,
    Span,
    SurfaceTruth,
    Truth,
    UncertainSpan,
)
from reeds_ros.truth.text_files import adapter, checked, read_json

FORMAT = 1
INDEX = "truth.json"

_POSE = np.dtype([("stamp_ns", np.int64), ("world_from_body", np.float64, (3, 4))])
_POINT = np.dtype([("point_m", np.float64, (3,))])
_INTEGER = np.dtype(np.int64)
_FileName = Annotated[str, Field(pattern=r"^\w+\.npy$")]
_Scalar = TypeVar("_Scalar", bound=np.generic)


@dataclass
class _Version:
    format: int


@dataclass
class _Poses:
    frame_id: str
    poses: _FileName
    origin: Place | None = None
    covariances: _FileName | None = None
    uncertain: list[UncertainSpan] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    made_from: MadeFrom | None = None


@dataclass
class _Boxes:
    class_names: dict[int, str]
    labelled_by: str
    frames: _FileName
    boxes: _FileName
    tracks: _FileName | None = None
    frame_id: str = ""


@dataclass
class _Maps:
    kind: MapKind
    topic: str
    labelled_by: str
    folder: Annotated[str, Field(pattern=r"^\w+$")]
    frames: _FileName
    from_frames: _FileName | None = None
    class_names: dict[int, str] = field(default_factory=dict)
    made_from: MadeFrom | None = None


@dataclass
class _Surface:
    labelled_by: str
    points: _FileName
    made_from: MadeFrom | None = None


@dataclass
class _Index:
    poses: _Poses | None = None
    boxes_2d: dict[str, _Boxes] = field(default_factory=dict)
    boxes_3d: _Boxes | None = None
    maps: list[_Maps] = field(default_factory=list)
    surface: _Surface | None = None
    questions: Annotated[str, Field(pattern=r"^\w+\.json$")] | None = None
    spans: list[Span] = field(default_factory=list)


def write_truth(folder: Path, truth: Truth) -> None:
    """Makes `folder` if need be. Raises DataError for truth that could not be read back."""
    writer = _Writer(folder)
    checks.check_questions(folder, truth.questions)
    checks.check_spans(folder, truth.spans)
    streams = enumerate(sorted(truth.boxes_2d.items()))
    index = _Index(
        writer.poses(truth.poses) if truth.poses else None,
        {topic: writer.boxes(f"boxes_2d_{number}", boxes) for number, (topic, boxes) in streams},
        writer.boxes("boxes_3d", truth.boxes_3d) if truth.boxes_3d else None,
        [writer.maps(f"{each.kind}_{number}", each) for number, each in enumerate(truth.maps)],
        writer.surface(truth.surface) if truth.surface else None,
        "questions.json" if truth.questions else None,
        list(truth.spans),
    )

    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise DataError(folder, "it is not empty, and truth is never overwritten")
    for name, array in writer.arrays.items():
        np.save(folder / name, array, allow_pickle=False)
    for entry, maps in zip(index.maps, truth.maps, strict=True):
        StoredMaps(folder / MAPS_FOLDER / entry.folder, maps.kind).fill(maps)
    if index.questions:
        questions = _plain(list[Question], list(truth.questions))
        (folder / index.questions).write_text(json.dumps(questions) + "\n", encoding="utf-8")
    # Last, so that a folder with an index is whole.
    document = {"format": FORMAT, **_plain(_Index, index)}
    (folder / INDEX).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def _plain(shape: object, value: object) -> Any:  # noqa: ANN401
    return adapter(shape).dump_python(value, mode="json", exclude_defaults=True, warnings=False)


class _Writer:
    """Checks each part, and gives its entry in the index. Its arrays wait in `arrays`."""

    def __init__(self, folder: Path) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._folder = folder

    def poses(self, truth: PoseTruth) -> _Poses:
        checks.check_poses(self._folder, truth.trajectory)
        rows = np.zeros(len(truth.trajectory), _POSE)
        rows["stamp_ns"] = truth.trajectory.stamps_ns
        rows["world_from_body"] = truth.trajectory.world_from_body[:, :3]
        entry = _Poses(truth.frame_id, self._add("poses", rows, _POSE), truth.origin)
        entry.uncertain, entry.loops = list(truth.uncertain), list(truth.loops)
        entry.made_from = truth.made_from
        if truth.covariances is not None:
            entry.covariances = self._add("covariances", truth.covariances, POSE_COVARIANCE)
        return entry

    def boxes(self, name: str, truth: BoxTruth | Box3DTruth) -> _Boxes:
        is_2d = isinstance(truth, BoxTruth)
        entry = _Boxes(
            {int(key): name for key, name in sorted(truth.class_names.items())},
            truth.labelled_by,
            self._add(f"{name}_frames", truth.stamps_ns, _INTEGER),
            self._add(name, truth.boxes, BOX if is_2d else BOX_3D),
        )
        if isinstance(truth, Box3DTruth):
            checks.check_boxes_3d(self._folder, truth)
            entry.frame_id = truth.frame_id
            return entry
        checks.check_boxes(self._folder, truth)
        if truth.track_ids is not None:
            entry.tracks = self._add(f"{name}_tracks", truth.track_ids, _INTEGER)
        return entry

    def maps(self, name: str, truth: MapTruth) -> _Maps:
        _check_maps(self._folder, truth)
        frames = self._add(f"{name}_frames", truth.stamps_ns, _INTEGER)
        entry = _Maps(
            truth.kind, truth.topic, truth.labelled_by, name, frames, made_from=truth.made_from
        )
        entry.class_names = {int(key): name for key, name in sorted(truth.class_names.items())}
        if truth.from_ns is not None:
            entry.from_frames = self._add(f"{name}_from_frames", truth.from_ns, _INTEGER)
        return entry

    def surface(self, truth: SurfaceTruth) -> _Surface:
        checks.check_surface(self._folder, truth)
        # A view, since the points may be a file that is larger than memory.
        rows = np.ascontiguousarray(truth.points_m, np.float64).reshape(-1).view(_POINT)
        return _Surface(truth.labelled_by, self._add("surface", rows, _POINT), truth.made_from)

    def _add(self, name: str, array: NDArray[Any], dtype: np.dtype[Any]) -> str:
        self.arrays[f"{name}.npy"] = np.asarray(array, dtype)
        return f"{name}.npy"


def read_truth(folder: Path) -> Truth:
    """Maps are read, and checked, only when they are loaded."""
    path = folder / INDEX
    document = read_json(path)
    if (version := checked(path, document, _Version).format) > FORMAT:
        raise DataError(path, f"its format {version} is newer than {FORMAT}; upgrade reeds_ros")
    index = checked(path, document, _Index)
    checks.check_spans(path, index.spans)
    return Truth(
        _read_poses(folder, index.poses) if index.poses else None,
        {topic: _read_boxes(folder, entry) for topic, entry in index.boxes_2d.items()},
        _read_boxes_3d(folder, index.boxes_3d) if index.boxes_3d else None,
        tuple(_read_maps(folder, entry) for entry in index.maps),
        _read_surface(folder, index.surface) if index.surface else None,
        _read_questions(folder / index.questions) if index.questions else (),
        tuple(index.spans),
    )


def _read_poses(folder: Path, entry: _Poses) -> PoseTruth:
    rows = _mapped_array(folder / entry.poses, _POSE)
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3] = rows["world_from_body"]
    trajectory = Trajectory(rows["stamp_ns"].copy(), poses)
    checks.check_poses(folder / entry.poses, trajectory)
    name = entry.covariances
    # Twice the size of the poses, and scoring never looks at them.
    covariances = _mapped_array(folder / name, POSE_COVARIANCE) if name else None
    spans, loops = tuple(entry.uncertain), tuple(entry.loops)
    return PoseTruth(
        entry.frame_id, trajectory, entry.origin, covariances, spans, loops, entry.made_from
    )


def _read_boxes(folder: Path, entry: _Boxes) -> BoxTruth:
    stamps_ns = _read_array(folder / entry.frames, _INTEGER)
    boxes = _read_array(folder / entry.boxes, BOX)
    track_ids = _read_array(folder / entry.tracks, _INTEGER) if entry.tracks else None
    truth = BoxTruth(entry.class_names, stamps_ns, boxes, entry.labelled_by, track_ids)
    checks.check_boxes(folder / entry.boxes, truth)
    return truth


def _read_boxes_3d(folder: Path, entry: _Boxes) -> Box3DTruth:
    stamps_ns = _read_array(folder / entry.frames, _INTEGER)
    boxes = _read_array(folder / entry.boxes, BOX_3D)
    truth = Box3DTruth(entry.class_names, stamps_ns, boxes, entry.labelled_by, entry.frame_id)
    checks.check_boxes_3d(folder / entry.boxes, truth)
    return truth


def _read_maps(folder: Path, entry: _Maps) -> MapTruth:
    truth = MapTruth(
        entry.kind,
        entry.topic,
        _read_array(folder / entry.frames, _INTEGER),
        StoredMaps(folder / MAPS_FOLDER / entry.folder, entry.kind),
        entry.labelled_by,
        _read_array(folder / entry.from_frames, _INTEGER) if entry.from_frames else None,
        entry.class_names,
        entry.made_from,
    )
    _check_maps(folder / entry.frames, truth)
    return truth


def _read_surface(folder: Path, entry: _Surface) -> SurfaceTruth:
    points_m = _mapped_array(folder / entry.points, _POINT)["point_m"]
    truth = SurfaceTruth(points_m, entry.labelled_by, entry.made_from)
    checks.check_surface(folder / entry.points, truth)
    return truth


def _read_questions(path: Path) -> list[Question]:
    questions = checked(path, read_json(path), list[Question])
    checks.check_questions(path, questions)
    return questions


def _check_maps(path: Path, truth: MapTruth) -> None:
    stamps_ns, from_ns = truth.stamps_ns, truth.from_ns
    if truth.kind not in (MapKind.FLOW, MapKind.SCENE_FLOW):
        checks.check_rows(path, "map", np.diff(stamps_ns) > 0, "the next stamp is not later")
        return
    if from_ns is None or len(from_ns) != len(stamps_ns):
        raise DataError(path, "each flow needs the stamp of the frame that it starts from")
    checks.check_rows(path, "flow", np.diff(stamps_ns) >= 0, "the next stamp is earlier")
    checks.check_rows(path, "flow", from_ns < stamps_ns, "it does not end after it starts")


def _read_array(path: Path, dtype: np.dtype[_Scalar]) -> NDArray[_Scalar]:
    return _mapped_array(path, dtype).copy()


def _mapped_array(path: Path, dtype: np.dtype[_Scalar]) -> NDArray[_Scalar]:
    try:
        # Mapping checks the declared length against the file before anything is allocated.
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy evaluates the header, which can fail in many ways.
        raise DataError(path, f"it is not a readable NumPy array: {error}") from error
    if array.dtype != dtype or array.ndim != 1:
        raise DataError(path, f"it should be a list of {dtype}, not {array.shape} of {array.dtype}")
    return np.asarray(array)
