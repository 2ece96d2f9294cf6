"""One version of a run's truth as a folder: `truth.json` and the NumPy arrays that it lists.

Equal truth gives equal bytes, so the folder's hash names its content.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.poses import is_rigid
from reeds_ros.truth.records import BOX, BoxTruth, PoseTruth, Truth
from reeds_ros.truth.text_files import checked, read_json

FORMAT = 1
INDEX = "truth.json"

_POSE = np.dtype([("stamp_ns", np.int64), ("world_from_body", np.float64, (3, 4))])
_FileName = Annotated[str, Field(pattern=r"^\w+\.npy$")]
_Scalar = TypeVar("_Scalar", bound=np.generic)


@dataclass
class _Version:
    format: int


@dataclass
class _Poses:
    frame_id: str
    poses: _FileName


@dataclass
class _Boxes:
    class_names: dict[int, str]
    labelled_by: str
    frames: _FileName
    boxes: _FileName


@dataclass
class _Index:
    poses: _Poses | None = None
    boxes_2d: dict[str, _Boxes] = field(default_factory=dict)


def write_truth(folder: Path, truth: Truth) -> None:
    """Makes `folder` if need be. Raises DataError for truth that could not be read back."""
    index: dict[str, object] = {"format": FORMAT}
    arrays: dict[str, NDArray[np.generic]] = {}
    if truth.poses is not None:
        _check_poses(folder, truth.poses.trajectory)
        arrays["poses.npy"] = poses = np.zeros(len(truth.poses.trajectory), _POSE)
        poses["stamp_ns"] = truth.poses.trajectory.stamps_ns
        poses["world_from_body"] = truth.poses.trajectory.world_from_body[:, :3]
        index["poses"] = vars(_Poses(truth.poses.frame_id, "poses.npy"))
    streams = {}
    for number, (topic, boxes) in enumerate(sorted(truth.boxes_2d.items())):
        _check_boxes(folder, boxes)
        entry = _Boxes(
            {int(key): name for key, name in sorted(boxes.class_names.items())},
            boxes.labelled_by,
            f"boxes_2d_{number}_frames.npy",
            f"boxes_2d_{number}.npy",
        )
        arrays[entry.frames] = np.asarray(boxes.stamps_ns, np.int64)
        arrays[entry.boxes] = np.asarray(boxes.boxes, BOX)
        streams[topic] = vars(entry)
    index["boxes_2d"] = streams

    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise DataError(folder, "it is not empty, and truth is never overwritten")
    for name, array in arrays.items():
        np.save(folder / name, array, allow_pickle=False)
    # Last, so that a folder with an index is whole.
    (folder / INDEX).write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")


def read_truth(folder: Path) -> Truth:
    path = folder / INDEX
    document = read_json(path)
    if (version := checked(path, document, _Version).format) > FORMAT:
        raise DataError(path, f"its format {version} is newer than {FORMAT}; upgrade reeds_ros")
    index = checked(path, document, _Index)
    return Truth(
        _read_poses(folder, index.poses) if index.poses else None,
        {topic: _read_boxes(folder, entry) for topic, entry in index.boxes_2d.items()},
    )


def _read_poses(folder: Path, entry: _Poses) -> PoseTruth:
    rows = _read_array(folder / entry.poses, _POSE)
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3] = rows["world_from_body"]
    trajectory = Trajectory(rows["stamp_ns"].copy(), poses)
    _check_poses(folder / entry.poses, trajectory)
    return PoseTruth(entry.frame_id, trajectory)


def _read_boxes(folder: Path, entry: _Boxes) -> BoxTruth:
    stamps_ns = _read_array(folder / entry.frames, np.dtype(np.int64))
    boxes = _read_array(folder / entry.boxes, BOX)
    truth = BoxTruth(entry.class_names, stamps_ns, boxes, entry.labelled_by)
    _check_boxes(folder / entry.boxes, truth)
    return truth


def _read_array(path: Path, dtype: np.dtype[_Scalar]) -> NDArray[_Scalar]:
    try:
        # Mapping checks the declared length against the file before anything is allocated.
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy evaluates the header, which can fail in many ways.
        raise DataError(path, f"it is not a readable NumPy array: {error}") from error
    if array.dtype != dtype or array.ndim != 1:
        raise DataError(path, f"it should be a list of {dtype}, not {array.shape} of {array.dtype}")
    return np.array(array)


def _check_poses(path: Path, trajectory: Trajectory) -> None:
    stamps_ns, poses = trajectory.stamps_ns, trajectory.world_from_body
    _check_rows(path, "pose", stamps_ns[:-1] <= stamps_ns[1:], "the next stamp is earlier")
    _check_rows(path, "pose", np.isfinite(poses).all(axis=(1, 2)), "a number is not finite")
    _check_rows(path, "pose", is_rigid(poses), "its rotation is not a rotation")


def _check_boxes(path: Path, truth: BoxTruth) -> None:
    frames_ns, boxes = truth.stamps_ns, truth.boxes
    stamps_ns, xywh = boxes["stamp_ns"], boxes["xywh_px"]
    known = np.isin(boxes["class_id"], list(truth.class_names))
    finite = np.isfinite(xywh).all(axis=1) & np.isfinite(boxes["area_px2"])
    _check_rows(path, "frame", frames_ns[:-1] < frames_ns[1:], "the next stamp is not later")
    _check_rows(path, "box", stamps_ns[:-1] <= stamps_ns[1:], "the next stamp is earlier")
    _check_rows(path, "box", np.isin(stamps_ns, frames_ns), "its frame is not listed as labelled")
    _check_rows(path, "box", known, "its class has no name")
    _check_rows(path, "box", finite, "a number is not finite")
    _check_rows(path, "box", (xywh[:, 2:] >= 0).all(axis=1), "its size is negative")


def _check_rows(path: Path, noun: str, good: NDArray[np.bool_] | np.bool_, cause: str) -> None:
    if not good.all():
        raise DataError(path, cause, place=f"{noun} {np.argmin(good)}")
