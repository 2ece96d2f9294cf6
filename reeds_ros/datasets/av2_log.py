"""An Argoverse 2 sensor log: its sweeps, one of its cameras, and its calibration."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.datasets.av2_truth import (
    BODY_FRAME,
    LIDAR_TOPIC,
    POSE,
    log_truth,
    read_columns,
    read_poses,
)
from reeds_ros.datasets.image_files import CAMERA_TOPIC, Progress, read_image, store_images
from reeds_ros.errors import DataError, suggest
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.clouds import cloud_message
from reeds_ros.log.messages import POINT_CLOUD, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth.table_files import MAX_STAMP_NS, Table, read_table

# The publisher has corrected the points for the car's motion, so they get no `time`.
_FIELDS = {"x": (), "y": (), "z": (), "intensity": (), "ring": ("laser_number",)}
_POINT = np.dtype([*((name, "<f4") for name in tuple(_FIELDS)[:4]), ("ring", "<u2")], align=True)
_LENS = ("fx_px", "fy_px", "cx_px", "cy_px")


def import_log(source: Path, run: Path, camera: str | None, progress: Progress) -> None:
    lidar = source / "sensors" / "lidar"
    sweeps = _stamped(lidar if lidar.is_dir() else source, ".feather")
    images = _images(source, camera) if camera else {}
    roles = {"lidar": LIDAR_TOPIC} | ({"camera": CAMERA_TOPIC} if images else {})
    calibration = _calibration(source, camera, list(images.values()))
    paths = list(sweeps.values())

    def points_m(index: int) -> NDArray[np.float64]:
        return read_columns(paths[index], "xyz").numbers(*"xyz")

    with create_run(run, roles=roles, calibration=calibration, rig_name="av2") as writer:
        bag = writer.topic_bag(LIDAR_TOPIC)
        for done, (stamp_ns, path) in enumerate(sweeps.items(), 1):
            bag.write(LIDAR_TOPIC, POINT_CLOUD, stamp_ns, _cloud(stamp_ns, path))
            progress(0.2 * done / len(sweeps))
        if images:
            pictures = writer.pictures(CAMERA_TOPIC)
            store_images(pictures, list(images.values()), list(images), lambda _: None)
        stamps_ns = np.array(list(sweeps), np.int64)
        writer.add_truth(log_truth(source, stamps_ns, points_m, lambda n: progress(0.2 + 0.6 * n)))
    progress(1.0)


def _stamped(folder: Path, suffix: str) -> dict[int, Path]:
    named = (p for p in folder.glob(f"*{suffix}") if re.fullmatch(r"(?a)\d{1,19}", p.stem))
    if not (paths := dict(sorted((int(path.stem), path) for path in named))):
        cause = f"it has no files named like 315966265259836000{suffix}; give one log's folder"
        raise DataError(folder, cause)
    if max(paths) > MAX_STAMP_NS:
        raise DataError(paths[max(paths)], "its name is too large to be a stamp in nanoseconds")
    return paths


def _images(source: Path, camera: str) -> dict[int, Path]:
    cameras = source / "sensors" / "cameras"
    if camera not in (names := [each.name for each in cameras.glob("*")]):
        raise DataError(cameras, f"it has no camera {camera!r:.60}; {suggest(camera, names)}")
    return _stamped(cameras / camera, ".jpg")


def _cloud(stamp_ns: int, path: Path) -> bytes:
    table = read_table(path, _FIELDS, "xyz")
    points = np.zeros(len(table), _POINT)
    for name, values in zip(_FIELDS, table.numbers(*_FIELDS).T, strict=True):
        points[name] = values
    return serialize(cloud_message(stamp_ns, BODY_FRAME, points))


def _calibration(source: Path, camera: str | None, images: list[Path]) -> Calibration:
    folder = source / "calibration" if (source / "calibration").is_dir() else source
    mounts = read_columns(folder / "egovehicle_SE3_sensor.feather", ("sensor_name", *POSE))
    poses = dict(zip(_sensors(mounts), read_poses(mounts), strict=True))
    transforms = [Transform(BODY_FRAME, name, pose) for name, pose in poses.items()]
    if not camera:
        return Calibration({}, transforms)
    lenses = read_columns(folder / "intrinsics.feather", ("sensor_name", *_LENS))
    lens = dict(zip(_sensors(lenses), lenses.numbers(*_LENS).tolist(), strict=True))
    for table, known in ((mounts, poses), (lenses, lens)):
        if camera not in known:
            raise DataError(table.path, f"it has no row for {camera}")
    (fx, fy, cx, cy), size = lens[camera], read_image(images[0])[1]
    # The publisher's own tools take the pictures to be free of distortion.
    pinhole = Camera.pinhole(camera, (size.width, size.height), (fx, fy), (cx, cy))
    return Calibration({CAMERA_TOPIC: pinhole}, transforms)


def _sensors(table: Table) -> Iterator[str]:
    return map(str, table.keys("sensor_name"))
