"""One scene of Middlebury's stereo or optical flow benchmark."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.datasets.image_files import (
    CAMERA_TOPIC,
    Progress,
    read_image,
    steady_stamps_ns,
    store_images,
)
from reeds_ros.datasets.importer import Format, Option, rate_option
from reeds_ros.datasets.kitti_odometry import RIGHT_TOPIC
from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import MapKind, MapTruth, Truth
from reeds_ros.truth.map_files import read_map_of
from reeds_ros.truth.text_files import read_text

_AUTHORS = "the Middlebury benchmark's authors"
_FRAMES = ("camera_optical", "camera_right_optical")
_PAIRS = (("im0.png", "im1.png"), ("left.png", "right.png"))
_DISPARITIES = ("disp0.pfm", "disp0GT.pfm", "disp.pfm", "disp.npz", "disp.npy", "disp.png")


@dataclass(frozen=True)
class _Rig:
    """`doffs_px` is how far right of the left camera's centre the right one's is."""

    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    doffs_px: float
    baseline_m: float


def import_middlebury(
    source: Path,
    run: Path,
    *,
    truth: Path | None = None,
    rate_hz: float | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """A scene with no true map, as in the test sets, becomes a run with no truth."""
    if not source.is_dir():
        raise DataError(source, "there is no such folder")
    if pair := next((names for names in _PAIRS if (source / names[0]).exists()), None):
        streams = {CAMERA_TOPIC: [source / pair[0]], RIGHT_TOPIC: [source / pair[1]]}
        roles = {"camera": CAMERA_TOPIC, "left": CAMERA_TOPIC, "right": RIGHT_TOPIC}
    else:
        streams, roles = {CAMERA_TOPIC: _numbered_frames(source)}, {"camera": CAMERA_TOPIC}
    images = streams[CAMERA_TOPIC]
    size, stamps_ns = _size(images[0]), steady_stamps_ns(len(images), rate_hz or 1.0)
    if pair:
        if (right := _size(source / pair[1])) != size:
            cause = f"it is {right[0]}x{right[1]}, but {pair[0]} is {size[0]}x{size[1]}"
            raise DataError(source / pair[1], cause)
        rig = _read_rig(path, size) if (path := source / "calib.txt").exists() else None
        calibration = _stereo_calibration(rig, size)
        truth = truth or _first(source / name for name in _DISPARITIES)
        maps = _stereo_maps(truth, rig, size, stamps_ns) if truth else []
    else:
        calibration = Calibration({CAMERA_TOPIC: Camera(_FRAMES[0], *size)})
        maps = _flow_maps(images, truth, size, stamps_ns)
    with create_run(run, roles=roles, calibration=calibration, rig_name="middlebury") as writer:
        for topic, paths in streams.items():
            store_images(writer.pictures(topic), paths, stamps_ns, progress)
        if maps:
            writer.add_truth(Truth(maps=maps))


def _size(image: Path) -> tuple[int, int]:
    found = read_image(image)[1]
    return found.width, found.height


def _first(paths: Iterable[Path]) -> Path | None:
    return next(filter(Path.exists, paths), None)


def _numbered_frames(source: Path) -> list[Path]:
    paths = [path for path in source.iterdir() if re.fullmatch(r"(?a)frame\d+\.png", path.name)]
    if len(paths) < 2:
        raise DataError(
            source,
            "has no im0.png and im1.png, left.png and right.png, or frame10.png and frame11.png; "
            "give the folder of one scene",
        )
    paths.sort(key=lambda path: int(path.stem[5:]))
    for number, path in enumerate(paths, int(paths[0].stem[5:])):
        if int(path.stem[5:]) != number:
            raise DataError(path, f"the next frame's number should be {number}")
    return paths


def _flow_maps(
    images: list[Path], given: Path | None, size: tuple[int, int], stamps_ns: list[int]
) -> list[MapTruth]:
    """The benchmark keeps its true flows in a tree of their own, beside that of the frames."""
    scene = images[0].parent.absolute()
    folders = (scene, scene.parent.parent / "other-gt-flow" / scene.name)
    names = [f"flow{image.stem[5:]}.flo" for image in images[:-1]]
    found = [_first(folder / name for folder in folders) for name in names]
    if given:
        if len(names) > 1 and given.name not in names:
            raise DataError(given, f"its name must say which frame it starts at, as in {names[0]}")
        found[names.index(given.name) if len(names) > 1 else 0] = given
    paths = [path for path in found if path]
    starts, all_ns = np.flatnonzero([bool(path) for path in found]), np.array(stamps_ns, np.int64)

    def load(index: int) -> NDArray[np.float32]:
        return read_map_of(size, paths[index], MapKind.FLOW)

    flows = MapTruth(MapKind.FLOW, CAMERA_TOPIC, all_ns[starts + 1], load, _AUTHORS, all_ns[starts])
    return [flows] if paths else []


def _stereo_maps(
    path: Path, rig: _Rig | None, size: tuple[int, int], stamps_ns: list[int]
) -> list[MapTruth]:
    disparity_px = read_map_of(size, path, MapKind.DISPARITY)
    maps = {MapKind.DISPARITY: disparity_px}
    if rig:
        shifted_px = disparity_px + np.float32(rig.doffs_px)
        shifted_px[shifted_px < 1e-6] = np.nan
        maps[MapKind.DEPTH] = np.float32(rig.focal_px[0] * rig.baseline_m) / shifted_px
    return [
        MapTruth(kind, CAMERA_TOPIC, np.array(stamps_ns, np.int64), [values].__getitem__, _AUTHORS)
        for kind, values in maps.items()
    ]


def _stereo_calibration(rig: _Rig | None, size: tuple[int, int]) -> Calibration:
    left, right = _FRAMES
    if rig is None:
        return Calibration({CAMERA_TOPIC: Camera(left, *size), RIGHT_TOPIC: Camera(right, *size)})
    (cx, cy), left_from_right = rig.centre_px, np.eye(4)
    left_from_right[0, 3] = rig.baseline_m
    cameras = {
        CAMERA_TOPIC: Camera.pinhole(left, size, rig.focal_px, (cx, cy)),
        RIGHT_TOPIC: Camera.pinhole(
            right, size, rig.focal_px, (cx + rig.doffs_px, cy), rig.baseline_m
        ),
    }
    return Calibration(cameras, [Transform(left, right, left_from_right)])


def _read_values(path: Path) -> dict[str, list[float]]:
    counts = {"cam0": 9, "cam1": 9, "doffs": 1, "baseline": 1, "width": 1, "height": 1}
    values: dict[str, list[float]] = {}
    for line, text in enumerate(read_text(path).split("\n"), 1):
        key, _, rest = text.partition("#")[0].partition("=")
        if (key := key.strip(' \t"').lower()) not in counts:
            continue
        words = re.findall(r'[^\s,;\[\]"]+', rest)
        try:
            numbers = [float(word) for word in words]
        except ValueError:
            numbers = [math.nan]
        if len(numbers) != counts[key] or not all(abs(number) < 1e9 for number in numbers):
            wanted = "one number" if counts[key] == 1 else "nine numbers"
            cause = f"{key} must be {wanted}, not {rest.strip()[:60]!r}"
            raise DataError(path, cause, place=f"line {line}")
        if values.setdefault(key, numbers) != numbers:
            raise DataError(path, f"{key} is given twice", place=f"line {line}")
    return values


def _read_rig(path: Path, size: tuple[int, int]) -> _Rig:
    values = _read_values(path)
    for key in ("cam0", "baseline"):
        if key not in values:
            raise DataError(path, f"it has no line {key}=")
    for key, side in zip(("width", "height"), size, strict=True):
        if values.get(key, [side]) != [side]:
            raise DataError(path, f"its {key} is {values[key][0]:g}, but the images' is {side}")
    (fx, _, cx, _, fy, cy, *_), (baseline_mm,) = values["cam0"], values["baseline"]
    if min(fx, fy, baseline_mm) <= 0:
        raise DataError(path, "the focal lengths and the baseline must be above zero")
    (doffs_px,) = values.get("doffs") or [values.get("cam1", values["cam0"])[2] - cx]
    return _Rig((fx, fy), (cx, cy), doffs_px, baseline_mm / 1000)


FORMAT = Format(
    import_middlebury,
    "one scene of Middlebury's stereo or optical flow benchmark",
    "the scene's folder, with im0.png and im1.png, or frame10.png and frame11.png",
    (
        Option("--truth", "truth", Path, "FILE", "the true disparity or flow, if it is elsewhere"),
        rate_option("the rate of a flow scene's frames (1)"),
    ),
)
