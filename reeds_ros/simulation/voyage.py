"""Writes a simulated voyage as a run, with its calibration and its truth."""

import math
import os
import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.geometry import Trajectory
from reeds_ros.log import Calibration, Transform, create_run
from reeds_ros.simulation import camera
from reeds_ros.simulation.renderer import Renderer, Sighting
from reeds_ros.simulation.scene import Scene, build_scene
from reeds_ros.truth.records import BOX, BoxTruth, PoseTruth, Truth

DEMO_SECONDS = 3
SENSORS = ("camera",)
START_NS = 1_748_779_200 * 10**9  # 2025-06-01 12:00:00 UTC
_CLASS_IDS = {"boat": 1}
_FRAME_BYTES = 4_800_000
_MAX_THREADS = 8

_Frame = tuple[NDArray[np.uint16], list[Sighting]]


def simulate(
    path: str | os.PathLike[str],
    *,
    seconds: float = DEMO_SECONDS,
    seed: int = 0,
    sensors: Sequence[str] = ("camera",),
    progress: Callable[[float], None] | None = None,
) -> None:
    """Writes a new run at `path`. A longer voyage of the same seed starts with the same frames.

    `progress` is given the share done. Raises UsageError for a wrong argument, and DataError if the
    disk is too small.
    """
    _check_request(Path(path), seconds, seed, sensors)
    count = max(math.ceil(round(seconds * camera.RATE_HZ, 6)), 1)
    mount = Transform("base_link", camera.INTRINSICS.frame_id, camera.base_from_camera())
    with create_run(
        path,
        roles={"camera": camera.TOPIC},
        calibration=Calibration(cameras={camera.TOPIC: camera.INTRINSICS}, transforms=(mount,)),
        rig_name="simulated",
        simulated=True,
    ) as writer:
        scene = build_scene(seed)
        stream = writer.camera(camera.TOPIC, camera.FORMAT)
        boxes = []
        with closing(_film(scene, count)) as frames:
            for index, (samples, sightings) in enumerate(frames):
                stamp_ns = START_NS + camera.frame_time_ns(index)
                stream.write(stamp_ns, samples, exposure_s=camera.EXPOSURE_S, gain_db=0.0)
                boxes.append(_box_records(stamp_ns, sightings))
                if progress:
                    progress((index + 1) / count)
        writer.add_truth(_truth(scene, boxes))


def _check_request(path: Path, seconds: float, seed: int, sensors: Sequence[str]) -> None:
    if not 0 < seconds < math.inf:
        raise UsageError(f"a voyage cannot last {seconds} seconds; give a number above zero")
    if not 0 <= seed < 1 << 32:
        raise UsageError(f"the seed {seed} is outside 0 to {(1 << 32) - 1}")
    if not sensors:
        raise UsageError(f"name at least one sensor; choose from {', '.join(SENSORS)}")
    for sensor in sensors:
        if sensor not in SENSORS:
            raise UsageError(f"there is no simulated sensor {sensor!r}; {suggest(sensor, SENSORS)}")
    needed = seconds * camera.RATE_HZ * _FRAME_BYTES
    folder = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise DataError(
            path,
            f"{seconds:g} seconds take about {needed / 1e9:.4g} GB, but the disk has "
            f"{free / 1e9:.4g} GB free; simulate fewer seconds or write to another disk",
        )


def _film(scene: Scene, count: int) -> Generator[_Frame, None, None]:
    """The frames in order. Each depends only on the seed and its index, whoever draws it."""
    renderer, sensor = Renderer(scene, camera.INTRINSICS), camera.Sensor(scene.seed)
    base_from_camera = camera.base_from_camera()

    def take(index: int) -> _Frame:
        time_s = camera.frame_time_ns(index) / 1e9
        view = renderer.render(time_s, scene.boat.world_from_body(time_s) @ base_from_camera)
        return sensor.expose(view.light, index), view.sightings

    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    with _opencv_unthreaded(), ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[_Frame]] = deque()
        for index in range(count):
            pending.append(pool.submit(take, index))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def _opencv_unthreaded() -> Iterator[None]:
    """The cores are full with whole frames, so OpenCV's own threads would only spin."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def _box_records(stamp_ns: int, sightings: list[Sighting]) -> NDArray[np.void]:
    return np.array(
        [
            (stamp_ns, _CLASS_IDS[str(s.body.class_name)], s.xywh_px, math.prod(s.xywh_px[2:]), 0)
            for s in sightings
        ],
        BOX,
    )


def _truth(scene: Scene, boxes: list[NDArray[np.void]]) -> Truth:
    times_ns = np.array([camera.frame_time_ns(index) for index in range(len(boxes))], np.int64)
    poses = np.array([scene.boat.world_from_body(time_ns / 1e9) for time_ns in times_ns])
    stamps_ns = START_NS + times_ns
    class_names = {number: name for name, number in _CLASS_IDS.items()}
    return Truth(
        PoseTruth("base_link", Trajectory(stamps_ns, poses)),
        {camera.TOPIC: BoxTruth(class_names, stamps_ns, np.concatenate(boxes), "the simulator")},
    )
