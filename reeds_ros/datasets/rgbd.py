"""A colour camera with true depth and poses, in the layout of 7-Scenes or of TUM RGB-D."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.datasets.image_files import (
    CAMERA_TOPIC,
    START_NS,
    Progress,
    read_image,
    steady_stamps_ns,
    store_images,
)
from reeds_ros.datasets.importer import Format, Option, rate_option
from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.geometry.poses import MAX_POSITION_M, is_rigid
from reeds_ros.geometry.trajectory import nearest
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import MapKind, MapTruth, PoseTruth, Truth
from reeds_ros.truth.map_files import read_map_of
from reeds_ros.truth.text_files import read_text

_FRAME = "camera_optical"
_INTRINSICS = "camera-intrinsics.txt"
_KINECT_SIZE = (640, 480)
_SAME_TIME_NS = 20_000_000  # TUM's own tool pairs colour with depth within this
_COLOUR = re.compile(r"(frame-(\d+))\.color\.(?:png|jpe?g)", re.ASCII | re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d{1,3})?", re.ASCII)
_LISTED = re.compile(r'"?([^\s,;"]+(?:,\d+(?=["\s;]))?)"?[\s,;]+"?([^\s,;"][^,;"]*)[\s,;"]*')


@dataclass(frozen=True)
class _Sequence:
    """`depths` are by the colour frame's stamp. The last three are what the data set states."""

    stamps_ns: list[int]
    images: list[Path]
    depths: dict[int, Path]
    poses: Trajectory | None
    steps_per_m: float
    focal_px: float
    centre_px: tuple[float, float]


def import_rgbd(
    source: Path,
    run: Path,
    *,
    rate_hz: float | None = None,
    intrinsics: Path | None = None,
    depth_scale: float | None = None,
    progress: Progress = lambda _: None,
) -> None:
    if not source.is_dir():
        raise DataError(source, "there is no such folder")
    is_tum = (source / "rgb.txt").exists()
    if is_tum and rate_hz:
        raise UsageError("--rate-hz is for the 7-Scenes layout; rgb.txt gives each frame's time")
    found = _tum(source) if is_tum else _seven_scenes(source, rate_hz or 30.0)
    first = read_image(found.images[0])[1]
    size, paths = (first.width, first.height), list(found.depths.values())
    usual = (folder / _INTRINSICS for folder in (source, source.absolute().parent))
    camera = _camera(intrinsics or next(filter(Path.exists, usual), None), size, found)
    step_m = 1 / (depth_scale or found.steps_per_m)

    def load(index: int) -> NDArray[np.float32]:
        progress(0.5 + index / len(paths) / 2)
        return read_map_of(size, paths[index], MapKind.DEPTH, scale=step_m)

    stamps_ns = np.array(list(found.depths), np.int64)
    depths = MapTruth(MapKind.DEPTH, CAMERA_TOPIC, stamps_ns, load, "the data set's depth sensor")
    poses = PoseTruth(_FRAME, found.poses) if found.poses else None
    calibration, roles = Calibration({CAMERA_TOPIC: camera}), {"camera": CAMERA_TOPIC}
    with create_run(run, roles=roles, calibration=calibration, rig_name="rgbd") as writer:
        pictures = writer.pictures(CAMERA_TOPIC)
        store_images(pictures, found.images, found.stamps_ns, lambda share: progress(share / 2))
        writer.add_truth(Truth(poses=poses, maps=[depths]))


def _camera(path: Path | None, size: tuple[int, int], found: _Sequence) -> Camera:
    if path is None:
        if size != _KINECT_SIZE:
            return Camera(_FRAME, *size)
        return Camera.pinhole(_FRAME, size, (found.focal_px, found.focal_px), found.centre_px)
    (fx, skew, cx), (zero, fy, cy), last = _matrix(path, 3).tolist()
    if min(fx, fy) <= 0 or skew or zero or last != [0, 0, 1]:
        raise DataError(path, "it is not a camera's matrix: fx 0 cx, 0 fy cy, 0 0 1")
    return Camera.pinhole(_FRAME, size, (fx, fy), (cx, cy))


def _seven_scenes(source: Path, rate_hz: float) -> _Sequence:
    """A frame's number is its time, so a folder with frames left out keeps its pace."""
    frames: dict[int, tuple[Path, str]] = {}
    for path in sorted(source.iterdir()):
        if match := _COLOUR.fullmatch(path.name):
            if (number := int(match[2])) in frames or number > 10**6:
                raise DataError(path, "its number is another colour frame's, or over a million")
            frames[number] = path, match[1]
    if not frames:
        cause = "has neither rgb.txt nor images like frame-000000.color.png; give one sequence"
        raise DataError(source, cause)
    numbers = sorted(frames)
    ticks_ns = steady_stamps_ns(numbers[-1] - numbers[0] + 1, rate_hz)
    stems = {ticks_ns[number - numbers[0]]: frames[number][1] for number in numbers}

    def beside(suffix: str) -> dict[int, Path]:
        paths = {stamp_ns: source / f"{stem}{suffix}" for stamp_ns, stem in stems.items()}
        return {stamp_ns: path for stamp_ns, path in paths.items() if path.exists()}

    if not (depths := beside(".depth.png")):
        raise DataError(source, f"has no depth, such as {frames[numbers[0]][1]}.depth.png")
    poses = {stamp_ns: _pose(path) for stamp_ns, path in beside(".pose.txt").items()}
    path_of = Trajectory(np.array(list(poses), np.int64), np.array(list(poses.values())))
    images = [frames[number][0] for number in numbers]
    return _Sequence(list(stems), images, depths, path_of, 1000, 585, (320, 240))


def _tum(source: Path) -> _Sequence:
    from reeds_ros.truth.pose_files import read_trajectory  # brings SciPy, which is slow to import

    colour, depth = _listed(source / "rgb.txt"), _listed(source / "depth.txt")
    colour_ns, depth_ns = (np.array(list(each), np.int64) for each in (colour, depth))
    partners = nearest(depth_ns, colour_ns, _SAME_TIME_NS)
    if (partners < 0).all():
        raise DataError(source / "depth.txt", "no time in it is within 0.02 s of one in rgb.txt")
    # Times that count from the start of the sequence could hold 0, which ROS reads as no time.
    shift_ns = START_NS if colour_ns[0] < START_NS // 10 else 0
    depths = {
        int(stamp_ns) + shift_ns: depth[int(depth_ns[partner])]
        for stamp_ns, partner in zip(colour_ns, partners, strict=True)
        if partner >= 0
    }
    poses = None
    if (path := source / "groundtruth.txt").exists():
        poses = read_trajectory(path)
        poses = Trajectory(poses.stamps_ns + shift_ns, poses.world_from_body)
    stamps_ns = (colour_ns + shift_ns).tolist()
    return _Sequence(stamps_ns, list(colour.values()), depths, poses, 5000, 525, (319.5, 239.5))


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not blank, a comment or a title."""
    has_begun = False
    for line, whole in enumerate(read_text(path).split("\n"), 1):
        text = re.split(r"(?:^|[\s\"])#", whole, maxsplit=1)[0].strip()
        words = re.findall(r'[^\s,;"]+', text)
        numeric = [bool(_NUMBER.fullmatch(word)) for word in words]
        if words and (has_begun or numeric[0] or 2 * sum(numeric) > len(words) or "/" in text):
            has_begun = True
            yield f"line {line}", text


def _listed(path: Path) -> dict[int, Path]:
    """The files of a list of times and names, in order of time."""
    files: dict[int, Path] = {}
    for place, text in _lines(path):
        match = _LISTED.fullmatch(text[:2000])
        if not match or not _NUMBER.fullmatch(time := match[1].replace(",", ".")):
            cause = f"expected a time in seconds and a file's name, not {text[:60]!r}"
            raise DataError(path, cause, place=place)
        if not 0 <= Decimal(time) < 2**31:  # what a ROS stamp holds
            raise DataError(path, f"{time} is not a time in seconds before 2038", place=place)
        if (stamp_ns := round(Decimal(time).scaleb(9))) in files:
            raise DataError(path, f"the time {time} is listed twice", place=place)
        files[stamp_ns] = path.parent / (name := match[2].strip().replace("\\", "/"))
        if len(name) > 250 or not files[stamp_ns].is_file():
            raise DataError(path, f"there is no file {name[:100]!r}", place=place)
    if not files:
        raise DataError(path, "it lists no files; expected rows of a time in seconds and a name")
    return dict(sorted(files.items()))


def _matrix(path: Path, side: int) -> NDArray[np.float64]:
    values: list[float] = []
    for place, text in _lines(path):
        # Beside semicolons or tabs, a comma is a decimal point.
        has_commas = re.search(r"[;\t]", text) and "." not in text
        words = re.findall(r'[^\s,;"]+', text.replace(",", ".") if has_commas else text)
        for word in words:
            if not _NUMBER.fullmatch(word) or not math.fabs(float(word)) < MAX_POSITION_M:
                raise DataError(path, f"{word[:40]!r} is not a usable number", place=place)
        if len(words) not in (side, side * side):
            raise DataError(path, f"it has {len(words)} numbers, not {side}", place=place)
        values += map(float, words)
    if len(values) != side * side:
        raise DataError(path, f"it has {len(values)} numbers, not {side} rows of {side}")
    return np.reshape(values, (side, side))


def _pose(path: Path) -> NDArray[np.float64]:
    pose = _matrix(path, 4)
    if not (is_rigid(pose[np.newaxis])[0] and np.allclose(pose[3], (0, 0, 0, 1))):
        raise DataError(path, "it is not a rigid 4x4 matrix from the camera to the world")
    return pose


FORMAT = Format(
    import_rgbd,
    "colour frames with true depth and poses, as 7-Scenes or TUM RGB-D keeps them",
    "one sequence's folder, with frame-000000.color.png and so on, or with rgb.txt and depth.txt",
    (
        rate_option("the rate of numbered frames (30)"),
        Option("--intrinsics", "intrinsics", Path, "FILE", "the camera's 3x3 matrix, as text"),
        Option("--depth-scale", "depth_scale", float, "N", "steps in a metre (1000; TUM: 5000)"),
    ),
)
