"""One sequence of the KITTI odometry benchmark: a rectified camera or pair, and its poses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.datasets.image_files import (
    CAMERA_TOPIC,
    MAX_DURATION_S,
    START_NS,
    Progress,
    read_image,
    steady_stamps_ns,
    store_images,
)
from reeds_ros.datasets.importer import Format, Option, rate_option
from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import PoseTruth, Truth
from reeds_ros.truth.text_files import read_text

RIGHT_TOPIC = "/camera_right/image"

# The poses are those of the left grey camera, whichever pair is imported.
_POSE_FRAME = "camera_0_optical"
_NUMBER = re.compile(r"[-+]?(?:\d{1,30}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d{1,2})?", re.ASCII)


@dataclass(frozen=True)
class _Eye:
    """`number` is KITTI's: 0 and 1 are the grey pair, 2 and 3 the colour pair."""

    number: int
    topic: str
    images: list[Path]


def import_kitti_odometry(
    source: Path,
    run: Path,
    *,
    poses: Path | None = None,
    rate_hz: float | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """Takes the grey cameras, or the colour ones if there are no grey."""
    eyes = _eyes(source)
    left = eyes[0].images
    if rate_hz:
        stamps_ns = steady_stamps_ns(len(left), rate_hz)
    else:
        stamps_ns = _read_times(source / "times.txt")
        _check_count(source / "times.txt", len(stamps_ns), "times", left)
    for eye in eyes[1:]:
        _check_count(eye.images[0].parent, len(eye.images), "images", left)
    calibration = _calibration(source / "calib.txt", eyes)
    truth = _truth(poses or _usual_poses(source), stamps_ns, left)
    roles = {"camera": CAMERA_TOPIC}
    if len(eyes) == 2:
        roles |= {"left": CAMERA_TOPIC, "right": RIGHT_TOPIC}
    with create_run(run, roles=roles, calibration=calibration, rig_name="kitti") as writer:
        for done, eye in enumerate(eyes):

            def report(share: float, done: int = done) -> None:
                progress((done + share) / len(eyes))

            store_images(writer.pictures(eye.topic), eye.images, stamps_ns, report)
        if truth:
            writer.add_truth(truth)


def _eyes(source: Path) -> list[_Eye]:
    if not source.is_dir():
        raise DataError(source, "there is no such folder")
    left = next((number for number in (0, 2) if (source / f"image_{number}").is_dir()), None)
    if left is None:
        cause = "has no image_0 or image_2; give the folder of one sequence, such as sequences/06"
        raise DataError(source, cause)
    return [
        _Eye(number, topic, _numbered_images(folder))
        for number, topic in ((left, CAMERA_TOPIC), (left + 1, RIGHT_TOPIC))
        if (folder := source / f"image_{number}").is_dir()
    ]


def _numbered_images(folder: Path) -> list[Path]:
    named = (p for p in folder.iterdir() if re.fullmatch(r"(?ai)\d+\.(png|jpe?g)", p.name))
    paths = sorted(named, key=lambda path: (int(path.stem), path.name))
    if not paths:
        raise DataError(folder, "has no images with names like 000000.png")
    for expected, path in enumerate(paths, int(paths[0].stem)):
        if int(path.stem) < expected:
            raise DataError(path, f"there are two images with the number {int(path.stem)}")
        if int(path.stem) > expected:
            raise DataError(path.with_stem(f"{expected:0{len(path.stem)}}"), "the image is missing")
    return paths


def _check_count(path: Path, count: int, what: str, images: list[Path]) -> None:
    if count != len(images):
        raise DataError(
            path, f"has {count} {what}, but {images[0].parent} has {len(images)} images"
        )


def _rows(path: Path) -> Iterator[tuple[str, str, list[Decimal]]]:
    """The place, the label (if any) and the numbers of each line."""
    for line, text in enumerate(read_text(path).split("\n"), 1):
        label, _, values = text.partition("#")[0].rpartition(":")
        words = re.findall(r'[^\s,;"]+', values)
        for word in words:
            if not _NUMBER.fullmatch(word):
                raise DataError(path, f"{word[:40]!r} is not a number", place=f"line {line}")
        if words or label:
            yield f"line {line}", label.strip(' \t"').upper(), [Decimal(word) for word in words]


def _read_times(path: Path) -> list[int]:
    times_s: list[Decimal] = []
    for place, label, values in _rows(path):
        if label or len(values) != 1:
            raise DataError(path, "expected one time in seconds, such as 0.1045", place=place)
        if times_s and not Decimal("1e-9") <= values[0] - times_s[-1]:
            raise DataError(path, f"{values[0]} s is not later than the time before", place=place)
        if times_s and values[0] - times_s[0] > MAX_DURATION_S:
            raise DataError(path, f"{values[0]} is too late to be in seconds", place=place)
        times_s.append(values[0])
    return [START_NS + round((time_s - times_s[0]) * 10**9) for time_s in times_s]


def _read_projections(path: Path) -> dict[str, NDArray[np.float64]]:
    """Rows with no label are P0, P1 and so on."""
    projections = {}
    for number, (place, label, values) in enumerate(_rows(path)):
        if (name := label or f"P{number}") not in ("P0", "P1", "P2", "P3"):
            continue
        if len(values) != 12:
            raise DataError(path, f"{name} has {len(values)} numbers, not 12", place=place)
        if name in projections:
            raise DataError(path, f"{name} is given twice", place=place)
        matrix = projections[name] = np.array(values, np.float64).reshape(3, 4)
        if min(matrix[0, 0], matrix[1, 1]) <= 0 or np.tril(matrix, -1).any() or matrix[2, 2] != 1:
            raise DataError(path, f"{name} is not a rectified camera's projection", place=place)
    return projections


def _calibration(path: Path, eyes: list[_Eye]) -> Calibration:
    projections = _read_projections(path)
    cameras, transforms, positions_m = {}, [], []
    for eye in eyes:
        if (p := projections.get(f"P{eye.number}")) is None:
            raise DataError(path, f"has no row P{eye.number}, which image_{eye.number} needs")
        # P = K [I | t], where t takes points from camera 0 to this one.
        positions_m.append(0.0 - np.linalg.solve(p[:, :3], p[:, 3]))
        frame_id, size = f"camera_{eye.number}_optical", read_image(eye.images[0])[1]
        cameras[eye.topic] = Camera.pinhole(
            frame_id,
            (size.width, size.height),
            focal_px=(p[0, 0], p[1, 1]),
            centre_px=(p[0, 2], p[1, 2]),
            baseline_m=positions_m[-1][0] - positions_m[0][0],
        )
        if frame_id != _POSE_FRAME:
            parent_from_child = np.eye(4)
            parent_from_child[:3, 3] = positions_m[-1]
            transforms.append(Transform(_POSE_FRAME, frame_id, parent_from_child))
    return Calibration(cameras, transforms)


def _usual_poses(source: Path) -> Path | None:
    """As the path was given, since the sequence's folder may be a link, and as it resolves."""
    usual = [source / "poses.txt"]
    for folder in (source.absolute(), source.resolve()):
        usual.append(folder.parent.parent / "poses" / f"{folder.name}.txt")
    return next((path for path in usual if path.exists()), None)


def _truth(path: Path | None, stamps_ns: list[int], images: list[Path]) -> Truth | None:
    if path is None:
        return None
    from reeds_ros.truth.pose_files import read_kitti_poses  # brings SciPy, which is slow to import

    poses = read_kitti_poses(path)
    _check_count(path, len(poses), "poses", images)
    return Truth(poses=PoseTruth(_POSE_FRAME, Trajectory(np.array(stamps_ns, np.int64), poses)))


FORMAT = Format(
    import_kitti_odometry,
    "one sequence of the KITTI odometry benchmark",
    "the sequence's folder, with calib.txt, times.txt and image_0",
    (
        Option("--poses", "poses", Path, "FILE", "the true poses, if they are elsewhere"),
        rate_option("a steady rate, in place of times.txt"),
    ),
)
